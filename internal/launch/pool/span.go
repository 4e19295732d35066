package pool

import "slices"

// A Span is a stretch of memory that regions cover with no gap.
type Span struct {
	Bytes int
	Parts []Part
}

// A Part places one region, by its index, in a Span.
type Part struct{ Index, Offset int }

// Spans gathers the regions that overlap, directly or through others. An empty
// region is in no span.
func Spans(regions []Region) (spans []Span) {
	placed := make([]bool, len(regions))
	for first := range regions {
		if placed[first] || regions[first].Bytes == 0 {
			continue
		}
		members, start := []int{first}, regions[first].start()
		for grew := true; grew; {
			grew = false
			for i := first + 1; i < len(regions); i++ {
				if !placed[i] && slices.ContainsFunc(members, func(m int) bool { return regions[m].Overlaps(&regions[i]) }) {
					members, start = append(members, i), min(start, regions[i].start())
					placed[i], grew = true, true
				}
			}
		}
		var s Span
		for _, i := range members {
			offset := int(regions[i].start() - start)
			s.Parts, s.Bytes = append(s.Parts, Part{i, offset}), max(s.Bytes, offset+regions[i].Bytes)
		}
		spans = append(spans, s)
	}
	return spans
}
