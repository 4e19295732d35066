package sharded

import (
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/sharded/schema"
)

// Paginate puts notes in pages.
func Paginate(notes []*schema.Note) (pages []*schema.Page) {
	room := -1
	for _, n := range notes {
		size := proto.Size(n)
		if room -= size; room < 0 {
			pages, room = append(pages, new(schema.Page)), PageBytes-size
		}
		pages[len(pages)-1].Notes = append(pages[len(pages)-1].Notes, n)
	}
	return pages
}
