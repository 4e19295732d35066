package accel

// planStreaming marks the host slices that can be moved in parts while other
// parts are computed, and returns the work-items in a part, or 0 for no streaming.
// That is right only for a slice of which each work-item touches its own element.
func (r *run) planStreaming() (chunk int) {
	q, l := r.queue, r.launch
	if r.driver.limits.SharedHost || r.code.UsesGroups || l.Overlap || l.Timed || l.Size[1] > 1 || l.Size[2] > 1 {
		return 0
	}
	fits := func(i int) bool {
		p := &q.places[i]
		return p.host != nil && r.code.Params[i].Elementwise && l.Args[i].Len >= l.Size[0] && q.spanOf(p).parts == 1
	}
	itemBytes := 0
	for i, param := range r.code.Params {
		if fits(i) {
			itemBytes += param.Size
			if param.Written { // it is staged each way
				itemBytes += param.Size
			}
		}
	}
	if itemBytes == 0 {
		return 0
	}
	// The padding leaves room to align each copy, and for the control block.
	group := r.group(l.Size)
	chunk = (stagingBytes - (2*len(l.Args)+1)*stagingAlign) / itemBytes / group[0]
	if chunk = min(chunk, r.driver.groupLimit(group)[0]) * group[0]; chunk == 0 || l.Size[0] < 2*chunk {
		return 0
	}
	for i := range q.places {
		q.places[i].streamed = fits(i)
	}
	return chunk
}

// stream runs a range on two queues in turn, each of which uploads, computes and
// downloads a chunk while the other is at another of those steps.
func (r *run) stream(whole box, chunk int) error {
	places := r.queue.places
	move := func(q *queue, way direction, written bool, b box) (err error) {
		for i := 0; i < len(places) && err == nil; i++ {
			if param := &r.code.Params[i]; places[i].streamed && (param.Written || !written) {
				err = way(q, places[i].part(b.first[0]*param.Size, b.end[0]*param.Size))
			}
		}
		return err
	}
	err := r.queue.alternate(whole.end[0], chunk, r.await, func(q *queue, from, to int) error {
		b := whole
		b.first[0], b.end[0] = from, to
		if err := move(q, upload, false, b); err != nil {
			return err
		}
		if err := r.enqueue(q, b); err != nil {
			return err
		}
		return move(q, download, true, b)
	})
	if err != nil {
		return err
	}
	return r.finish()
}
