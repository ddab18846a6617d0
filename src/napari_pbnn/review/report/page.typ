// A report's blocks on A4. Every string comes from report.json, and is set as text.
#let report = json("report.json")
#let grey = luma(30%)
#set document(title: report.title)
#set text(font: "DejaVu Sans", size: 8.3pt, lang: "en", region: "GB")
#set par(spacing: 0.9em, leading: 0.5em)
#set page(
  paper: "a4",
  margin: (x: 14mm, top: 13mm, bottom: 17mm),
  footer: context {
    set text(7pt, fill: grey)
    report.footer
    h(1fr)
    counter(page).display("1 of 1", both: true)
  },
)
#show heading.where(level: 1): set text(14pt)
#show heading.where(level: 2): set text(8.5pt)
// A long name without spaces must still wrap.
#show regex("[A-Za-z0-9_]{40}"): it => it + sym.zws

#let each(lines) = lines.map(par).join()

#let render(part) = {
  let (kind, lines, rows) = (part.kind, part.lines, part.rows)
  if kind in ("title", "page") {
    heading(level: 1, lines.first())
    line(length: 100%, stroke: 0.5pt + grey)
  } else if kind == "heading" {
    heading(level: 2, lines.first())
  } else if kind == "lead" {
    block(above: 1.1em, below: 1.1em, text(1.2em, weight: "bold", each(lines)))
  } else if kind == "small" {
    text(0.85em, fill: grey, each(lines))
  } else if kind == "caution" {
    block(stroke: (left: 2pt + rgb("#b35c00")), inset: (left: 6pt, y: 2pt), each(lines))
  } else if kind == "table" {
    table(
      columns: (auto,) * (lines.len() - 1) + (1fr,),
      stroke: (x, y) => (bottom: 0.4pt + luma(if y == 0 { 30% } else { 80% })),
      inset: (left: 0pt, right: if lines.len() > 3 { 7pt } else { 24pt }, y: 0.35em),
      table.header(..lines.map(strong)),
      ..rows.flatten(),
    )
  } else if kind == "pictures" {
    grid(
      columns: (1fr,) * 4,
      gutter: 3pt,
      ..rows.map(((file, caption)) => block(breakable: false, inset: (bottom: 2pt), stack(
        spacing: 3pt,
        image(file, width: 100%, alt: caption),
        pad(right: 4pt, text(0.78em, fill: grey, caption)),
      ))),
    )
  } else if kind == "legend" {
    set text(0.85em, fill: grey)
    par(for (name, colour) in rows {
      box(width: 12pt, height: 4pt, fill: rgb(colour), stroke: 0.3pt + grey)
      [ #name]
      h(1.2em)
    })
  } else {
    each(lines)
  }
}

#let sections = ()
#for part in report.blocks {
  if part.kind in ("title", "page") or sections == () { sections.push(()) }
  sections.last().push(part)
}

// A section that overruns its page by a little is set smaller, so that it stays one page.
#for parts in sections {
  pagebreak(weak: true)
  let body = parts.map(render).join()
  layout(room => {
    let fits(size) = measure(text(size, body), width: room.width).height <= room.height
    let size = (8.3pt, 7.8pt, 7.3pt, 6.8pt).find(fits)
    if size == none { body } else { text(size, body) }
  })
}
