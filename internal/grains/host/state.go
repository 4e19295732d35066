package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/messages"
)

// readWait bounds a read of the store.
const readWait = 15 * time.Second

// A digest tells whether state has changed, without a second copy of it.
type digest [16]byte

func digestOf(b []byte) digest {
	sum := sha256.Sum256(b)
	return digest(sum[:])
}

// An extra is what a turn needs beyond a plain call. It is apart so that plain
// calls do not pay for it.
type extra struct {
	watch     *watch               // nil unless the turn is timed or traced
	once      string               // the idempotency key
	reminders map[string]*reminder // changes that wait for the next save; nil cancels
	firing    *firing              // nil unless the turn is a reminder's
	tell      *tell                // nil unless the turn is a tell to a durable grain
	cause     string               // from which the causes of the handler's tells are made, if it may run again
	told      map[callee]uint64    // how many the handler has made to each, under Turn.mu
	inOrder   bool                 // it must not overtake the tells in the inbox
	blocked   *fault.Error         // why some of those cannot run
	deleting  bool                 // the handler has called Delete
	savable   bool                 // the state has been loaded
	handling  bool                 // the handler is running, and not a hook
	awaiting  atomic.Bool          // it has let go of its re-entrant grain
	done      func(*fault.Error)   // takes the outcome of one of the host's own turns
}

// read gets one of the grain's records.
func (a *activation) read(class store.Class, name string) (store.Record, bool, *fault.Error) {
	s := a.shard
	ctx, cancel := context.WithTimeout(s.Context(), readWait)
	defer cancel()
	r, found, err := s.Node.Store().Get(ctx, s.kind.Name, store.RecordID{Key: a.key, Class: class, Name: name})
	return r, found, s.unread(err)
}

// unread returns the refusal for a read that failed, on which a caller sends its message again.
func (s *shard) unread(err error) *fault.Error {
	switch {
	case err == nil:
		return nil
	case s.gone():
		return s.Lapsed()
	}
	return fault.Busy(err)
}

// restore loads the grain's record, which is nil if it has none. Then a state that stays
// blank needs none either, since the next activation will make the same.
func (t *Turn) restore(saved *store.Record) error {
	storage, in := t.grain.shard.kind.Storage, t.instance
	if saved == nil {
		if storage.Blank(in.state) {
			in.saved = t.fingerprint()
		}
		return nil
	}
	unknown, unchanged, err := storage.Decode(in.state, saved.Value)
	if err != nil {
		return fmt.Errorf("%w: %w", messages.ErrBadState, err)
	}
	in.unknown, in.saved, in.size = unknown, digestOf(unchanged), int32(len(saved.Value))
	return nil
}

// fingerprint returns the digest of the state as it is, or zero if that cannot be encoded.
func (t *Turn) fingerprint() digest {
	state, err := t.grain.shard.kind.Storage.Encode(t.instance.state, t.instance.unknown)
	if err != nil {
		return digest{}
	}
	return digestOf(state)
}

// snapshot gives use the state as it would be saved, or else returns an error.
func (t *Turn) snapshot(use func(state []byte)) error {
	if err := t.beforeSave(); err != nil {
		return err
	}
	defer t.roomToSave()()
	state, err := t.grain.shard.kind.Storage.Encode(t.instance.state, t.instance.unknown)
	if err == nil {
		t.instance.size = int32(len(state))
		use(state)
	}
	return err
}

func (t *Turn) beforeSave() error {
	hook := t.grain.shard.kind.BeforeSave
	if hook == nil {
		return nil
	}
	defer func(savable, handling bool) { t.extra.savable, t.extra.handling = savable, handling }(t.extra.savable, t.extra.handling)
	t.extra.savable, t.extra.handling = false, false
	return hook(t.instance.state, t)
}

// Save writes the grain's state, with the turn's changes to its reminders.
func (t *Turn) Save() error {
	if err := t.checkSavable(); err != nil {
		return err
	}
	if t.extra.handling {
		return t.save(t.receipts(nil, errInterrupted)...)
	}
	return t.save()
}

func (t *Turn) checkSavable() error {
	switch kind := t.grain.shard.kind; {
	case kind.Storage == nil:
		return fmt.Errorf("kind %q has no saved state: implement it with grains.SaveAfterEachCall or grains.SaveByHand", kind.Name)
	case t.Finished() || t.extra.awaiting.Load():
		return errNotHeld
	case !t.extra.savable:
		return errors.New("the state is still being made or saved: do this in a handler or in OnActivate")
	}
	return t.instance.ended
}

var errNotHeld = errors.New("the handler does not hold its grain: it has returned, or is inside Await")

// save writes whatever has changed, and some further records, all or nothing.
func (t *Turn) save(records ...store.Record) (unsaved error) {
	if err := t.snapshot(func(state []byte) { unsaved = t.saveAs(state, records) }); err != nil {
		return t.notSaved(err, false)
	}
	return unsaved
}

func (t *Turn) saveAs(state []byte, records []store.Record) error {
	a, in, sum := t.grain, t.instance, digestOf(state)
	if sum != in.saved {
		a.shard.activationTable.gate.note(len(state))
		records = append(records, store.Record{RecordID: store.RecordID{Key: a.key, Class: store.State}, Value: state})
	}
	var cancelled []store.RecordID
	for name, r := range t.extra.reminders {
		if r == nil {
			cancelled = append(cancelled, store.RecordID{Key: a.key, Class: store.Reminder, Name: name})
		} else {
			records = append(records, r.record(a.key, name))
		}
	}
	if err := t.commit(records, cancelled); err != nil {
		return t.notSaved(err, !errors.Is(err, messages.ErrTooLarge))
	}
	t.supersede()
	in.saved, t.extra.reminders = sum, nil
	return nil
}

// commit makes a turn's write, which uses up the tell that it is handling.
func (t *Turn) commit(put []store.Record, remove []store.RecordID) error {
	if told := t.extra.tell; told != nil && told.handled {
		return told.use(put, remove, true)
	}
	return t.grain.shard.write(put, remove...)
}

// notSaved discards the instance, if there is one, since memory may be ahead of the store.
func (t *Turn) notSaved(err error, doubtful bool) error {
	err = fmt.Errorf("%w: %w", messages.ErrNotSaved, err)
	if in := t.instance; in != nil {
		in.doubtful = doubtful
		t.grain.end(in, err)
	}
	return err
}

// write does not run under the caller's context, so that an impatient caller
// cannot cost the grain its memory.
func (s *shard) write(put []store.Record, remove ...store.RecordID) error {
	if len(put)+len(remove) == 0 {
		return nil
	}
	return s.Node.Store().Write(s.Context(), store.Write{Shard: s.ID, Epoch: s.Epoch, Put: put, Delete: remove})
}

// runSaved is the turn of a grain that has saved state.
func (t *Turn) runSaved(out []byte) ([]byte, *fault.Error) {
	if t.extra.once != "" {
		r, found, failure := t.grain.read(store.Receipt, t.extra.once)
		if failure != nil {
			return out, failure
		}
		if found {
			return t.replay(r.Value, out)
		}
	}
	if failure := t.grain.wake(t); failure != nil {
		return out, failure
	}
	return t.transact(t.method, t.payload, out)
}

// transact runs a handler and saves what must be saved before its reply.
func (t *Turn) transact(m *handler, request, out []byte) ([]byte, *fault.Error) {
	a, in, x := t.grain, t.instance, t.extra
	eachCall, settled := a.shard.kind.Storage.EachCall, false
	defer func() {
		if !settled && (eachCall || x.once != "") {
			a.end(in, errDeactivated)
		}
	}()
	x.savable, x.handling = true, true
	failure := t.guard(func() (failure *fault.Error) {
		out, failure = m.Handle(in.state, t, request, out)
		return failure
	})
	x.handling = false
	var err error
	switch {
	case in.ended != nil:
		err = in.ended
	case failure == nil && x.deleting:
		err = t.erase(t.receipts(out, nil), nil)
	case failure == nil && (eachCall || x.once != "" || x.reminders != nil || x.tell != nil):
		err = t.save(t.receipts(out, nil)...)
	case failure == nil:
		if g := a.shard.activationTable.gate; g.size.Load() < 0 { // no grain of the kind has been saved or loaded
			state, _ := a.shard.kind.Storage.Encode(in.state, in.unknown) // a save will say what is wrong
			g.note(len(state))
		}
	case x.once != "" && t.abandoned(time.Now()) != nil:
		// The failure may be the cancellation's doing, and must not be the answer
		// to a repeat. That starts again from the saved state.
		return out, fault.Unknown(failure.Cause())
	default:
		if eachCall {
			t.rollBack()
		}
		err = a.shard.write(t.receipts(nil, failure))
	}
	if err != nil {
		if errors.Is(err, messages.ErrNotSaved) && !in.doubtful {
			return out, fault.Grain(err) // nothing was written, and a repeat would fare no better
		}
		return out, fault.Unknown(err)
	}
	settled = true
	return out, failure
}

// rollBack discards the instance if a failed handler has changed its state.
func (t *Turn) rollBack() {
	same := false
	if _ = t.snapshot(func(state []byte) { same = digestOf(state) == t.instance.saved }); !same {
		t.grain.end(t.instance, errDeactivated)
	}
}
