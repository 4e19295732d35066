package vulkan

import (
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/repeat"
	"github.com/granary/granary/internal/driver/vk"
)

// inboxBytes holds the parameters of any one launch, and of hundreds of usual ones.
const inboxBytes = 64 << 10

// A stream gathers commands, and submits them together when it is asked how they stand.
// Where the device's memory is the host's, the host does the copies, which then wait behind no other stream's kernel.
type stream struct {
	*session
	batch *vk.Batch
	// recorded is what batch holds. A launch that is repeated differs only in the inbox, and is not recorded again.
	commands, recorded []vk.Command
	running            bool
	// downloads are the host's copies that follow the commands.
	downloads []download

	inbox *vk.Buffer
	used  int
	block []byte
}

type download struct{ dst, src []byte }

func (c *session) NewStream() (accel.Stream, error) { return c.newStream() }

func (c *session) newStream() (s *stream, err error) {
	s = &stream{session: c}
	if s.inbox, err = c.device.Alloc(inboxBytes, vk.Inbox); err != nil {
		return nil, err
	}
	if s.batch, err = c.device.NewBatch(); err != nil {
		c.device.Free(s.inbox)
		return nil, err
	}
	return s, nil
}

// room makes the stream ready for a command with so many bytes in the inbox.
func (s *stream) room(size int) error {
	if s.running || len(s.downloads) > 0 || s.used+size > inboxBytes {
		return s.Wait()
	}
	return nil
}

func (s *stream) add(c vk.Command) error {
	err := s.room(0)
	if err == nil {
		s.commands = append(s.commands, c)
	}
	return err
}

// post returns the offset in the inbox of a copy of data, which the next command may read.
func (s *stream) post(data []byte) (offset int, err error) {
	if err := s.room(len(data)); err != nil {
		return 0, err
	}
	offset = s.used
	s.used += (copy(s.inbox.Host[offset:], data) + 63) &^ 63
	return offset, nil
}

// onHost does work once all before it has ended.
func (s *stream) onHost(work func()) error {
	err := s.Wait()
	if err == nil {
		work()
	}
	return err
}

func (s *stream) Upload(dst *accel.Buffer, offset int, src []byte) error {
	to := s.find(dst)
	if s.device.SharedHost {
		return s.onHost(func() { copy(to.Host[offset:], src) })
	}
	from, fromOffset := s.holder(src)
	return s.add(vk.Command{To: to, Offset: offset, From: from, FromOffset: fromOffset, Size: len(src)})
}

func (s *stream) Download(dst []byte, src *accel.Buffer, offset int) error {
	from := s.find(src)
	if s.device.SharedHost {
		s.downloads = append(s.downloads, download{dst, from.Host[offset:]})
		return nil
	}
	to, toOffset := s.holder(dst)
	return s.add(vk.Command{To: to, Offset: toOffset, From: from, FromOffset: offset, Size: len(dst)})
}

func (s *stream) Copy(dst *accel.Buffer, offset int, src *accel.Buffer, srcOffset, size int) error {
	to, from := s.find(dst), s.find(src)
	if s.device.SharedHost {
		return s.onHost(func() { copy(to.Host[offset:][:size], from.Host[srcOffset:]) })
	}
	return s.add(vk.Command{To: to, Offset: offset, From: from, FromOffset: srcOffset, Size: size})
}

// Fill copies the bytes at either end that are not a whole word.
func (s *stream) Fill(dst *accel.Buffer, offset, size int, pattern []byte) error {
	to, end := s.find(dst), offset+size
	if s.device.SharedHost {
		return s.onHost(func() { repeat.Fill(to.Host[offset:end], pattern) })
	}
	word := slices.Repeat(pattern, 4/len(pattern))
	first := min(end, (offset+3)&^3)
	last := max(first, end&^3)
	for _, edge := range [][2]int{{offset, first}, {last, end}} {
		if n := edge[1] - edge[0]; n > 0 {
			at, err := s.post(word[:n])
			if err != nil {
				return err
			}
			s.commands = append(s.commands, vk.Command{To: to, Offset: edge[0], From: s.inbox, FromOffset: at, Size: n})
		}
	}
	if first == last {
		return nil
	}
	return s.add(vk.Command{To: to, Offset: first, Size: last - first, Constant: uint64(binary.NativeEndian.Uint32(word))})
}

func (s *stream) Launch(function accel.Function, shape accel.Shape, args []accel.Value) error {
	f := function.(*pipeline)
	root := abi.NewRoot(f.tablesAt(), shape.Group)
	s.block = append(s.block[:0], unsafe.Slice((*byte)(unsafe.Pointer(&root)), unsafe.Sizeof(root))...)
	for _, arg := range args {
		switch {
		case arg.Bytes != nil:
			s.block = append(append(s.block, arg.Bytes...), make([]byte, -len(arg.Bytes)&7)...)
		case arg.Buffer == nil:
			s.block = binary.NativeEndian.AppendUint64(s.block, 0)
		default:
			s.block = binary.NativeEndian.AppendUint64(s.block, uint64(arg.Buffer.Handle)+uint64(arg.Offset))
		}
	}
	at, err := s.post(s.block)
	if err == nil {
		s.commands = append(s.commands, vk.Command{Pipeline: f.Pipeline, Groups: shape.Groups, Constant: uint64(s.inbox.Address) + uint64(at), Timed: shape.Timed})
	}
	return err
}

func (s *stream) submit() (err error) {
	if !slices.Equal(s.commands, s.recorded) {
		s.recorded = s.recorded[:0]
		if err = s.batch.Record(s.commands); err == nil {
			s.recorded = append(s.recorded, s.commands...)
		}
	}
	if s.commands = s.commands[:0]; err == nil {
		err = s.batch.Submit()
	}
	s.running = err == nil
	return err
}

// advance leaves the stream empty unless it returns false and no error.
func (s *stream) advance(wait bool) (ended bool, err error) {
	if len(s.commands) > 0 {
		err = s.submit()
	}
	if s.running {
		if ended, err = s.batch.Ended(wait); !ended && err == nil {
			return false, nil
		}
	}
	for _, d := range s.downloads {
		if err == nil {
			copy(d.dst, d.src)
		}
	}
	clear(s.downloads)
	s.running, s.downloads, s.used = false, s.downloads[:0], 0
	return err == nil, err
}

func (s *stream) Done() (bool, error) { return s.advance(false) }

func (s *stream) Wait() error {
	_, err := s.advance(true)
	return err
}

func (s *stream) Elapsed() (time.Duration, error) { return s.batch.Elapsed() }

func (s *stream) Close() error {
	err := s.Wait()
	s.batch.Close()
	s.device.Free(s.inbox)
	return err
}
