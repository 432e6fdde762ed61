package main

import (
	"fmt"
	"html"
	"log"
	"math"
	"slices"
	"strings"
)

type row struct {
	name, unit string
	// In all rows that are plotted, less is better.
	plotted bool
}

// report holds each row's samples by contender, in the order in which the rows came.
type report struct {
	rows    []row
	samples map[row]*[contenderCount][]float64
}

func (r *report) add(who contender, to row, sample float64) {
	log.Printf("%s: %s: %s", columns("")[who], to, rounded(sample))
	if r.samples == nil {
		r.samples = map[row]*[contenderCount][]float64{}
	}
	if r.samples[to] == nil {
		r.rows, r.samples[to] = append(r.rows, to), &[contenderCount][]float64{}
	}
	r.samples[to][who] = append(r.samples[to][who], sample)
}

func (r row) String() string {
	if r.unit == "" {
		return r.name
	}
	return fmt.Sprintf("%s (%s)", r.name, r.unit)
}

func columns(version string) [contenderCount]string {
	peer := strings.TrimSpace("Go extension " + version)
	return [contenderCount]string{"Trowel", peer + ", defaults", peer + ", tuned", "The floor"}
}

// table is Markdown. A cell has the median, and the least and the most if they differ.
func (r *report) table(version string) string {
	heads := columns(version)
	text := fmt.Sprintf("| | %s |\n|---|%s\n", strings.Join(heads[:], " | "), strings.Repeat("--:|", len(heads)))
	for _, row := range r.rows {
		text += "| " + row.String()
		for _, samples := range r.samples[row] {
			text += " | " + cell(samples)
		}
		text += " |\n"
	}
	return text
}

func cell(samples []float64) string {
	if len(samples) == 0 {
		return ""
	}
	least, most := rounded(slices.Min(samples)), rounded(slices.Max(samples))
	if least == most {
		return least
	}
	return fmt.Sprintf("%s (%s–%s)", rounded(median(samples)), least, most)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// rounded has three digits or two decimals, whichever is coarser.
func rounded(number float64) string {
	if number >= 100 {
		return fmt.Sprintf("%.0f", number)
	}
	return fmt.Sprintf("%.3g", math.Round(number*100)/100)
}

// plot is SVG: a bar for each median and a line for each spread, every row on a scale of its own.
func (r *report) plot(version string) string {
	const left, width, line = 230.0, 400.0, 19
	var body strings.Builder
	y := 0
	for _, row := range r.rows {
		if !row.plotted {
			continue
		}
		y += 2 * line
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y-line/2, html.EscapeString(row.String()))
		scale := width / slices.Max(slices.Concat(r.samples[row][:]...))
		for who, samples := range r.samples[row] {
			if len(samples) == 0 {
				continue
			}
			least, most := left+scale*slices.Min(samples), left+scale*slices.Max(samples)
			fmt.Fprintf(&body, `<text x="%.0f" y="%d" text-anchor="end">%s</text><rect x="%.0f" y="%d" width="%.1f" height="14" fill="%s"/>`,
				left-8, y+11, html.EscapeString(columns(version)[who]), left, y, scale*median(samples), [contenderCount]string{"#d9622b", "#9aa5b1", "#616e7c", "#cbd2d9"}[who])
			fmt.Fprintf(&body, `<path d="M%.1f %d H%.1f" stroke="black"/><text x="%.0f" y="%d">%s</text>`+"\n",
				least, y+7, most, most+6, y+11, rounded(median(samples)))
			y += line
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, y+line, &body)
}
