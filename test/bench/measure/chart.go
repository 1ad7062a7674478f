package measure

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

const (
	chartWidth = 800
	barsFrom   = 290
	longestBar = 420
	lineHeight = 26
)

// Chart draws the rates of the scenarios that ask for it, as SVG. A bar is a
// median, and its whisker the spread. Each panel has a scale of its own, from zero.
func (r Report) Chart() string {
	var body strings.Builder
	y := 0
	for _, section := range r {
		bars := section.rates()
		if section.Chart == "" || len(bars) == 0 {
			continue
		}
		y += lineHeight + 8
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(section.Chart))
		var highest float64
		for _, bar := range bars {
			highest = max(highest, slices.Max(bar.Rounds))
		}
		for _, bar := range bars {
			y += lineHeight
			bar.draw(&body, y, longestBar/highest)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Rates of oncepost and its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+lineHeight, &body)
}

func (s Section) rates() (bars []*Series) {
	for _, result := range s.Results {
		for _, series := range []*Series{result.Of, result.Over} {
			if series != nil && series.Unit == Rate.Unit &&
				!slices.ContainsFunc(bars, func(bar *Series) bool { return bar.Trial == series.Trial }) {
				bars = append(bars, series)
			}
		}
	}
	slices.SortFunc(bars, func(a, b *Series) int { return cmp.Compare(median(b.Rounds), median(a.Rounds)) })
	return bars
}

func (s *Series) draw(svg *strings.Builder, y int, scale float64) {
	colour := "#afb8c1"
	if strings.HasPrefix(s.Trial, "oncepost") {
		colour = "#0969da"
	}
	value := median(s.Rounds)
	low, high := barsFrom+slices.Min(s.Rounds)*scale, barsFrom+slices.Max(s.Rounds)*scale
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsFrom-8, y, html.EscapeString(s.Trial))
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>`, barsFrom, y-14, value*scale, colour)
	fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, low, y-5, high)
	fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s%s</text>`+"\n", high+6, y, number(value), s.Unit)
}
