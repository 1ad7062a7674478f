package storystore

import (
	"context"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"slices"
)

// Cursor has, for each source, the place of its newest entry that no page has shown. A place of zero ends a source.
// A time alone would not do: a row's ID and its time are drawn apart, so two rows can have them in different orders.
type Cursor [len(sources)]place

// Base64 could begin with "-", which a command would take for a flag.
var cursorEncoding = base32.HexEncoding.WithPadding(base32.NoPadding)

// Latest is the cursor of a story's first page.
func Latest() Cursor { return Cursor(slices.Repeat([]place{newest}, len(sources))) }

// ParseCursor takes what [Cursor.String] gave. The empty text gives [Latest].
func ParseCursor(text string) (c Cursor, err error) {
	if text == "" {
		return Latest(), nil
	}
	rest, err := cursorEncoding.DecodeString(text)
	next := func() int64 {
		value, size := binary.Varint(rest)
		if size <= 0 {
			err = errors.New("it is cut short")
			return 0
		}
		rest = rest[size:]
		return value
	}
	for i := range c {
		c[i] = place{next(), next()}
	}
	if err == nil && len(rest) > 0 {
		err = errors.New("it is too long")
	}
	return c, err
}

// String is safe in a URL and on a command line. It is empty once every source has ended.
func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	var encoded []byte
	for _, p := range c {
		encoded = binary.AppendVarint(binary.AppendVarint(encoded, p.Major), p.Minor)
	}
	return cursorEncoding.EncodeToString(encoded)
}

// Newest returns up to limit of the entries that have the key themselves, newest first, and the cursor of those before them.
func (s Snapshot) Newest(ctx context.Context, q Query, from Cursor, limit int) (entries []Entry, next Cursor, err error) {
	var read [len(sources)][]Entry
	for i, source := range sources {
		if from[i] == (place{}) {
			continue
		}
		if read[i], err = source(ctx, s, q.arguments(from[i], limit+1)); err != nil {
			return nil, next, err
		}
	}
	for len(entries) < limit {
		latest := -1
		for i := range read {
			if len(read[i]) > 0 && (latest < 0 || byTime(read[i][0], read[latest][0]) > 0) {
				latest = i
			}
		}
		if latest < 0 {
			break
		}
		entries, read[latest] = append(entries, read[latest][0]), read[latest][1:]
	}
	for i := range read {
		if len(read[i]) > 0 {
			next[i] = read[i][0].place
		}
	}
	return entries, next, nil
}

// Page is a part of a key's story.
type Page struct {
	// Entries are oldest first.
	Entries []Entry
	Next    Cursor
	// Cut says that its messages made more than [MadeLimit] things of one kind under other keys.
	Cut bool
}

// Page adds to [Snapshot.Newest] what those messages made under another key or none, and the holds that the events wait in.
func (s Snapshot) Page(ctx context.Context, q Query, from Cursor, limit int) (page Page, err error) {
	if page.Entries, page.Next, err = s.Newest(ctx, q, from, limit); err != nil {
		return page, err
	}
	var receipts []Ref
	for _, e := range page.Entries {
		if e.Message != nil {
			receipts = append(receipts, Ref{e.place.Major, int32(e.place.Minor)})
		}
	}
	made, cut, err := s.MadeBy(ctx, receipts, q.Key)
	if err != nil {
		return page, err
	}
	page.Entries, page.Cut = append(page.Entries, made...), cut
	holds, err := s.holdsOf(ctx, page.Entries)
	page.Entries = append(page.Entries, holds...)
	slices.SortFunc(page.Entries, byTime)
	return page, err
}
