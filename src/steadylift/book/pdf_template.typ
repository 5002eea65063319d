// The layout of book.pdf. The converted pages follow this file.

#let title = "Steadylift: uplift modelling for customer retention"
#let link-colour = rgb("#005a8e")
#let chapter-prefix = state("chapter-prefix", "")
#let sect = sym.inter // pandoc writes the symbol's former name.

#set document(title: title, author: "The Steadylift authors", date: none)
#set page(paper: "a4", margin: (x: 24mm, y: 24mm), numbering: "1")
#set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10.5pt, lang: "en", region: "gb")
#set par(justify: true)
#set smartquote(enabled: false)
#show link: set text(fill: link-colour)
#show raw.where(block: true): set text(size: 7.3pt)
#show raw.where(block: true): set par(justify: false)
#show heading: set block(above: 1.5em, below: 0.9em)
#show heading: set par(justify: false)
#show outline.entry.where(level: 1): set block(above: 0.9em)
#show outline.entry.where(level: 1): set text(weight: "bold")
#show figure.caption: caption => block(width: 100%, sticky: true, align(left, text(size: 9.3pt, caption)))
#show figure.where(kind: table): set block(breakable: true)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure: set block(above: 1.3em, below: 1.3em)
// The chapter's prefix tells these numbers from the papers' own.
#set figure(numbering: number => chapter-prefix.get() + "." + str(number))
#show regex("[^\s]{80,}"): word => word.text.clusters().join(sym.zws) // Longer than a line.
#show terms.item: item => block(breakable: false)[#strong(item.term) #pad(left: 1.5em, top: -0.6em, item.description)]

#let anchor(name) = [#metadata(none)#label(name)]

#let section(level, title, anchors) = {
  heading(level: level, title)
  block(sticky: true, spacing: 0pt, anchors)
}

#let chapter(number, initial, title, anchors) = {
  let is-front-page = title == [Steadylift]
  pagebreak(weak: true)
  chapter-prefix.update(if number != "" { number } else if is-front-page { "0" } else { initial })
  counter(figure.where(kind: image)).update(0)
  counter(figure.where(kind: table)).update(0)
  section(1, if number == "" { title } else [#number#h(0.6em)#title], anchors)
}

#let numbered-equation(number, formula) = {
  set math.equation(numbering: _ => "(" + number + ")")
  formula
}

#let admonition(body) = block(width: 100%, inset: 9pt, fill: luma(244), breakable: false, body)

#let code-input(body) = block(width: 100%, inset: 6pt, fill: rgb("#f1f5f9"), below: 0.7em, body)

#let reference(body) = block({
  set par(hanging-indent: 1.5em, justify: false)
  body
  parbreak()
})

#let book-figure(path, title, legend) = figure(image(path), caption: [#strong(title). #legend])

#let book-table(caption, widths, alignments, headings, cells) = {
  let body = {
    set text(size: if alignments.len() > 6 { 7.8pt } else { 8.8pt }, hyphenate: false)
    set par(justify: false, leading: 0.45em)
    show "\u{a0}": " "
    // A user's label may be longer than its column, so it may break anywhere.
    show regex("[^\s]{24,}"): word => word.text.clusters().join(sym.zws)
    table(
      columns: widths,
      align: alignments,
      stroke: none,
      inset: (x: 4pt, y: 3pt),
      table.hline(stroke: 0.8pt),
      table.header(..headings.map(strong), table.hline(stroke: 0.4pt)),
      ..cells.map(cell => table.cell(breakable: false, cell)),
      table.hline(stroke: 0.8pt),
    )
  }
  let is-long = cells.len() > 16 * alignments.len()
  block(width: 100%, breakable: is-long, if caption == none { align(center, body) } else {
    figure(body, caption: caption, kind: table)
  })
}

#align(center)[
  #text(size: 19pt, weight: "bold", title)

  The Steadylift authors. Version #sys.inputs.version

  #let changes = json(bytes(sys.inputs.parameters))
  #set par(justify: false)
  #if changes.len() == 0 [Built with the default parameters.] else [
    Built with the default parameters, except: #changes.join("; ").
  ]
]
#v(1em)
#columns(2, text(size: 9pt, outline(title: none, depth: 2)))

