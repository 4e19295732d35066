package ring

import "testing"

func TestTheLineOutwaitsTheKickOfASlowAsk(t *testing.T) {
	kicks := newToken()
	q := &queues{groups: []*laneGroup{{kicks: kicks}}, mail: new(mail), line: line{wanted: true}}
	if wake(kicks); q.openLine() {
		t.Error("the line opened for a watch that the kick would end")
	}
	if received(kicks); !q.openLine() {
		t.Error("the line is no longer wanted")
	}
}
