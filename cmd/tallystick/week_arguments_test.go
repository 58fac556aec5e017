package main

// This file writes arguments as an agent might, and as canonical JSON would not.

import (
	"slices"
	"strings"
)

const (
	// weekTicket is a 64-bit id. As doubles, it and its neighbour are the same number.
	weekTicket          = "1311223344556677889"
	weekNeighbourTicket = "1311223344556677888"

	weekSortOrder      = `{"score":-1,"name":1}`
	weekOtherSortOrder = `{"name":1,"score":-1}`
)

var weekNumbers = []string{"9007199254740993", "18446744073709551615", "1.000000000000000001", "6.022e23", "-0", "1E2", "0.10", "7"}

// weekArguments are those of a call's arguments that its tool acts on.
type weekArguments struct {
	Content string `json:"content"`
	Path    string `json:"path"`
}

// weekMembers are all of a call's arguments, in the agent's order. Each is compact JSON, such as `"limit":80.0`.
type weekMembers []string

func (m weekMembers) String() string { return "{" + strings.Join(m, ",") + "}" }

// spellArguments adds members that no tool reads, and shuffles them all. The ticket may be empty.
func (w *weekWorld) spellArguments(wanted weekArguments, ticket string) weekMembers {
	members := weekMembers{
		`"content":` + w.encode(wanted.Content),
		`"path":` + w.encode(wanted.Path),
		`"sort":` + weekSortOrder,
		`"limit":80.0`,
		`"n":` + pickOne(w.random, weekNumbers...),
	}
	if ticket != "" {
		members = append(members, `"ticket":`+ticket)
	}
	w.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members
}

func (m weekMembers) hasTicket() bool { return slices.Contains(m, `"ticket":`+weekTicket) }

func (m weekMembers) reordered() weekMembers        { return slices.Concat(m[1:], m[:1]) }
func (m weekMembers) withOtherSort() weekMembers    { return m.replace(weekSortOrder, weekOtherSortOrder) }
func (m weekMembers) withOtherDigits() weekMembers  { return m.replace(`"limit":80.0`, `"limit":80`) }
func (m weekMembers) withOtherContent() weekMembers { return m.replace("Minutes", "Rewritten minutes") }

func (m weekMembers) replace(from, to string) weekMembers {
	var replaced weekMembers
	for _, member := range m {
		replaced = append(replaced, strings.Replace(member, from, to, 1))
	}
	return replaced
}
