package main

import (
	"regexp"
	"strings"
)

// sass is a card's machine code, as nvdisasm prints it.
type sass struct {
	instructions []instruction
	labels       map[string]int
}

type instruction struct {
	conditional bool
	op, target  string
}

var (
	sassLabel       = regexp.MustCompile(`^(\S+):$`)
	sassInstruction = regexp.MustCompile("^/\\*[0-9a-f]+\\*/\\s+(@\\S+\\s+)?(\\w+)([^`]*)(?:`\\((.*)\\))?")
)

func parseSASS(text string) sass {
	code := sass{labels: map[string]int{}}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if m := sassLabel.FindStringSubmatch(line); m != nil {
			code.labels[m[1]] = len(code.instructions)
		} else if m := sassInstruction.FindStringSubmatch(line); m != nil {
			// A branch may have a second predicate as an operand.
			code.instructions = append(code.instructions, instruction{m[1] != "" || m[2] == "BRA" && strings.Contains(m[3], ","), m[2], m[4]})
		}
	}
	return code
}

// A path is what one thread executes. The zero path is none.
type path struct{ instructions, loads int }

// hotPath returns the shortest or the longest way through a function that has so many
// stores and at most so many jumps back. It avoids atomics, with which a fault is
// reported, and calls, which are for dividing denormals and the like.
func (code sass) hotPath(function string, stores, jumpsBack int, longest bool) path {
	type place struct{ at, stores, jumpsBack int }
	known := map[place]path{}
	var from func(place) path
	from = func(p place) (best path) {
		if found, ok := known[p]; ok || p.at == len(code.instructions) || p.stores < 0 || p.jumpsBack < 0 {
			return found
		}
		in, next, own := code.instructions[p.at], place{p.at + 1, p.stores, p.jumpsBack}, path{instructions: 1}
		consider := func(rest path) {
			whole := path{rest.instructions + own.instructions, rest.loads + own.loads}
			if rest != (path{}) && (best == path{} || (whole.instructions > best.instructions) == longest) {
				best = whole
			}
		}
		switch in.op {
		case "LDG":
			own.loads = 1
		case "STG":
			next.stores--
		case "EXIT":
			if p.stores == 0 {
				best = own
			}
		case "BRA":
			taken := place{code.labels[in.target], p.stores, p.jumpsBack}
			if taken.at <= p.at {
				taken.jumpsBack--
			}
			consider(from(taken))
		}
		if ends := in.op == "EXIT" || in.op == "BRA" || in.op == "CALL" || strings.HasPrefix(in.op, "ATOM"); !ends || in.conditional {
			consider(from(next))
		}
		known[p] = best
		return best
	}
	if entry, ok := code.labels[function]; ok {
		return from(place{entry, stores, jumpsBack})
	}
	return path{}
}
