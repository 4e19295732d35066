// Package broker is what sources and sinks need of Kafka or NATS. It links neither.
package broker

import (
	"context"
	"errors"
)

// Drivers has those of the packages that the program imports, by scheme. Only their initialisation changes it.
var Drivers = map[string]Driver{}

// A Driver connects to the broker of a URL.
type Driver func(context.Context, *URL, *Credentials) (Client, error)

// ErrNoTopic means that a topic does not exist.
var ErrNoTopic = errors.New("there is no such topic")

// ErrOnlyRepeats is what Recover returns if it cannot tell, and the topic drops what is written to it again.
var ErrOnlyRepeats = errors.New("it cannot be read back, so give the sink that topic again until it has written the batch")

// A Client is a connection for one topic. After any error, its caller closes it and makes another.
type Client interface {
	// Look describes the topic and one of its partitions. It may be called beside a Reader's methods.
	Look(ctx context.Context, partition int) (Extent, error)
	// Create makes the topic, unless somebody else just has.
	Create(ctx context.Context) error
	// Read starts at an offset that the partition has, or at its end. group is for lag monitors.
	Read(ctx context.Context, partition int, from int64, group string) (Reader, error)
	// Write shuts out any earlier writer of a name, if the broker can.
	Write(ctx context.Context, name string) (Writer, error)
	Close()
}

// An Extent is what a partition has.
type Extent struct {
	// ID tells the topic from all others, earlier ones of its name included.
	ID         string
	Partitions int
	// First is the offset of the oldest record that is kept, and End that of the next to be written.
	First, End int64
	// Unreadable, unless nil, says why the topic cannot be a source.
	Unreadable error
}

// A Record is one that has been read, or is to be written.
type Record struct {
	// Each is nil if it has none, which is not the same as empty.
	Key, Value []byte
	// Offset and Time are those of one that has been read. A time is in nanoseconds since 1970.
	Offset, Time int64
	// Headers and Place are for writing.
	Headers []Header
	Place   Place
}

// A Header is a record's.
type Header struct{ Name, Value string }

// A Place tells a publication from all others of its sink.
type Place struct {
	// Type is a hash of that of the output.
	Type            uint64
	Sharding, Shard uint32
	Number          uint64
}

// A Reader reads one partition.
type Reader interface {
	// Next returns some records, which are good until the next call, and an offset before which
	// there are no others. It returns none after about a second. It never skips one that has been deleted unread.
	Next(ctx context.Context) (records []Record, next int64, err error)
	// Lag counts the records that wait, if all before an offset are done. It and Commit may be called beside Next.
	Lag(ctx context.Context, e Extent, done int64) (int64, error)
	// Commit shows lag monitors such an offset.
	Commit(ctx context.Context, done int64) error
}

// A Writer writes one sink's batches. Its caller saves each batch's mark before it writes that.
type Writer interface {
	// Mark returns that of the next batch.
	Mark() string
	// Excess returns by how many bytes a record is too large, if that is above 0.
	Excess(Record) int
	// Write returns once the broker has all the records. Of each key's, it never has a later without the earlier.
	Write(ctx context.Context, records []Record) error
	// Recover says what came of the last batch of an earlier writer. A broker with transactions has
	// all of it or none. Any other has some, and may name those of earlier batches too.
	Recover(ctx context.Context, mark string) (all bool, some []Place, err error)
}
