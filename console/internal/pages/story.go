package pages

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

// searchPage goes straight to the story if only one thing matches.
func searchPage(r *request) (page, error) {
	p := page{Template: "search", Title: "Search"}
	if !r.query.Has("q") {
		return p, nil
	}
	result, err := r.view.Search(r.Context(), view.SearchQuery{Q: r.query.Get("q")})
	if err != nil {
		return p, err
	}
	found := searchResult{SearchResult: result}
	for _, m := range result.Matches {
		found.Hits = append(found.Hits, hit{m, r.linkTo(m)})
	}
	if len(found.Hits) == 1 && found.Hits[0].Kind != admin.MatchEvent && found.Hits[0].Link != "" {
		return redirect(found.Hits[0].Link), nil
	}
	p.Data = found
	return p, nil
}

type searchResult struct {
	admin.SearchResult
	Hits []hit
}

type hit struct {
	admin.Match
	// Link is empty for an event that no known message made.
	Link string
}

func (r *request) linkTo(m admin.Match) string {
	switch {
	case m.Kind == admin.MatchKey:
		return r.link("/story", "key", m.Text)
	case m.Kind == admin.MatchEffect:
		return r.link("/effect", "key", m.Text)
	case m.Message != nil:
		return r.link("/message", "id", m.Message.MessageID, "consumer", m.Message.Consumer, "tenant", m.Message.Tenant)
	}
	return ""
}

type keyStory struct {
	admin.KeyStory
	// Waiting counts the entries of this page that have not ended, and Stopped those of them that need a person.
	Waiting, Stopped int
	FirstStopped     string
}

func keyStoryPage(r *request) (page, error) {
	p := page{Template: "story", Title: shorten(80, r.query.Get("key")), Refresh: liveInterval}
	var query view.KeyQuery
	if err := r.decode(&query); err != nil {
		return p, err
	}
	if query.Key == "" {
		return redirect(r.link("/search")), nil
	}
	story, err := r.view.Key(r.Context(), query)
	s := keyStory{KeyStory: story}
	for _, e := range stepsOf(story.Entries) {
		switch {
		case e.Record != nil && tone(e.Record.Reason) == "bad" && e.Record.NextRetry == nil && !e.Record.Retry,
			e.Effect != nil && e.Effect.State == admin.EffectUnknown, e.Hold != nil && e.Hold.Scope != admin.ScopePartition:
			s.Stopped, s.FirstStopped = s.Stopped+1, cmp.Or(s.FirstStopped, e.ID)
		case e.Record != nil, e.Timer != nil, e.Event != nil && e.Event.Offset == nil, e.Effect != nil && e.Effect.FinishedAt == nil:
			s.Waiting++
		}
	}
	p.Data = s
	return p, err
}

// messageStory is one identity's story, in the form of a key's.
type messageStory struct {
	*admin.Story
	Entries []admin.StoryEntry
}

func messagePage(r *request) (page, error) {
	p := page{Template: "message", Title: shorten(80, r.query.Get("id")), Refresh: liveInterval}
	var query view.MessageQuery
	if err := r.decode(&query); err != nil {
		return p, err
	}
	stories, err := r.view.Message(r.Context(), query)
	var shown []messageStory
	for _, s := range stories {
		shown = append(shown, messageStory{s, entriesOf(s)})
	}
	p.Data = shown
	return p, err
}

func entriesOf(s *admin.Story) (entries []admin.StoryEntry) {
	name := admin.MessageName{Consumer: s.Consumer, Tenant: s.Tenant, Source: s.Source, MessageID: s.MessageID}
	if s.ReceivedAt != nil {
		receipt := admin.Receipt{MessageName: name, Outcome: s.Outcome, Topic: s.Topic, Partition: s.Partition, Offset: s.Offset, ResultBytes: s.ResultBytes, Erased: s.Erased}
		entry := admin.StoryEntry{At: *s.ReceivedAt, Kind: admin.EntryMessage, Message: &receipt}
		if s.Topic == nil {
			entry.Kind = admin.EntryRequest
		}
		entries = append(entries, entry)
	}
	for _, e := range s.Events {
		entries = append(entries, admin.StoryEntry{At: e.At, Kind: admin.EntryEvent, Event: &e})
	}
	for _, t := range s.Timers {
		entries = append(entries, admin.StoryEntry{At: t.ScheduledAt, Kind: admin.EntryTimer, Timer: &t})
	}
	for _, e := range s.Effects {
		entries = append(entries, admin.StoryEntry{At: *cmp.Or(e.FinishedAt, &e.CreatedAt), Kind: admin.EntryEffect, Effect: &admin.EffectOutcome{Summary: e}})
	}
	for _, q := range s.Quarantine {
		entries = append(entries, admin.StoryEntry{At: q.QuarantinedAt, Kind: admin.EntryQuarantine, Record: &q})
	}
	for _, d := range s.Discards {
		q := d.Facts.Record
		entries = append(entries, admin.StoryEntry{At: d.At, Kind: admin.EntryDiscard, Discard: &admin.Discard{
			MessageName: name, RecordID: q.ID, Topic: q.Topic, Partition: q.Partition, Offset: q.Offset, Actor: d.Actor, Reason: d.Reason,
		}})
	}
	slices.SortStableFunc(entries, func(a, b admin.StoryEntry) int { return a.At.Compare(b.At) })
	return entries
}

// step is an entry of a timeline.
type step struct {
	admin.StoryEntry
	ID, Icon, Tone string
	// Day is empty if it is that of the step before.
	Day string
}

func stepsOf(entries []admin.StoryEntry) (steps []step) {
	lastDay := ""
	for _, e := range entries {
		s := step{StoryEntry: e, Tone: "plain"}
		var name string
		switch {
		case e.Message != nil:
			s.Icon, s.Tone, name = "receipt", tone(e.Message.Outcome), fmt.Sprint(e.Message.MessageName)
		case e.Record != nil:
			s.Icon, s.Tone, name = "alert", tone(e.Record.Reason), fmt.Sprint(e.Record.ID)
		case e.Discard != nil:
			s.Icon, name = "erase", fmt.Sprint(e.Discard.RecordID)
		case e.Event != nil:
			s.Icon, s.Tone, name = "send", tone(e.Event.State), e.Event.ID
		case e.Hold != nil:
			s.Icon, s.Tone, name = "pause", "bad", fmt.Sprint(e.Hold.ID)
		case e.Timer != nil:
			s.Icon, name = "clock", e.Timer.Tenant+" "+e.Timer.Name
		case e.Effect != nil:
			s.Icon, s.Tone, name = "bolt", tone(e.Effect.State), e.Effect.Key
		}
		if day := e.At.UTC().Format(time.DateOnly); day != lastDay {
			s.Day, lastDay = day, day
		}
		s.ID = rowID(e.Kind, name)
		steps = append(steps, s)
	}
	return steps
}
