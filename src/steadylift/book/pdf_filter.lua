-- A pandoc filter that maps the book's elements to the functions of pdf_template.typ.
-- Text always goes through pandoc's writer, which escapes it.

local function write_typst(blocks)
  return pandoc.write(pandoc.Pandoc(blocks), "typst-smart", { wrap_text = "none" })
end

local function format_content(blocks)
  return "[" .. write_typst(blocks):gsub("%s+$", "") .. "]"
end

local function call_function(name, arguments)
  return pandoc.RawBlock("typst", "#" .. name .. "(" .. table.concat(arguments, ", ") .. ")")
end

-- An empty span with an ID is an anchor.
function Span(span)
  if span.identifier ~= "" then
    return pandoc.RawInline("typst", '#anchor("' .. span.identifier .. '");')
  end
  if not span.classes:includes("section-number") then
    return span.content
  end
end

function Link(link)
  local name = link.target:match("^#(.*)")
  if name then
    local opening = pandoc.RawInline("typst", '#link(label("' .. name .. '"))[')
    return { opening } .. link.content .. { pandoc.RawInline("typst", "];") }
  end
end

-- An anchor inside a heading would be repeated in the table of contents, so it moves out.
function Header(header)
  local anchors = pandoc.Inlines({})
  local title = pandoc.Inlines({})
  local number = ""
  for _, inline in ipairs(header.content) do
    if inline.t == "RawInline" then
      anchors:insert(inline)
    elseif inline.t == "Span" then
      number = pandoc.utils.stringify(inline):match("%d+")
    else
      title:insert(inline)
    end
  end
  local arguments = { format_content({ pandoc.Plain(title) }), format_content({ pandoc.Plain(anchors) }) }
  if header.level == 1 then
    local initial = pandoc.utils.stringify(title):match("%a%a%a+"):sub(1, 1):upper()
    return call_function("chapter", { '"' .. number .. '"', '"' .. initial .. '"', table.unpack(arguments) })
  end
  return call_function("section", { header.level, table.unpack(arguments) })
end

function Math(formula)
  local tag = formula.text:match("\\tag{(%w+)}")
  -- Sphinx wraps a formula of several lines in an environment of its own.
  formula.text = formula.text:gsub("\\tag{%w+}", ""):gsub("\\%a+{split}", "")
  -- A numbered formula breaks lines with \cr, since Sphinx's wrapper for \\ forbids a tag.
  formula.text = formula.text:gsub("\\cr%s", "\\\\ ")
  if tag then
    local opening = pandoc.RawInline("typst", '#numbered-equation("' .. tag .. '")[')
    return { opening, formula, pandoc.RawInline("typst", "]") }
  end
  return formula
end

function CodeBlock(block)
  return pandoc.CodeBlock((block.text:gsub("%s+$", "")))
end

function Div(div)
  local styles = { admonition = "admonition", cell_input = "code-input", citation = "reference" }
  for class, name in pairs(styles) do
    if div.classes:includes(class) then
      return call_function(name, { format_content(div.content) })
    end
  end
  return div.content
end

function Figure(figure)
  local picture
  figure.content:walk({ Image = function(image) picture = image end })
  local title, legend = table.unpack(figure.caption.long)
  local arguments = { '"' .. picture.src .. '"', format_content({ title }), format_content({ legend }) }
  return call_function("book-figure", arguments)
end

local MAX_MEAN_CELL_LENGTH = 70
local MAX_WORD_LENGTH = 20
local WORD_WIDTH_FACTOR = 1.8

-- Typst shares a wide table's width equally, which is too little for a column of sentences.
local function format_column_widths(rows, column_count)
  local widths = {}
  local has_long_column = false
  for index = 1, column_count do
    local mean_length = 0
    local word_length = 6
    for _, row in ipairs(rows) do
      local text = pandoc.utils.stringify(row.cells[index] and row.cells[index].contents or "")
      mean_length = mean_length + #text / #rows
      for word in text:gmatch("%S+") do
        word_length = math.max(word_length, math.min(#word, MAX_WORD_LENGTH))
      end
    end
    has_long_column = has_long_column or mean_length > MAX_MEAN_CELL_LENGTH
    local width = math.min(mean_length, MAX_MEAN_CELL_LENGTH)
    widths[index] = math.max(width, WORD_WIDTH_FACTOR * word_length) .. "fr,"
  end
  return has_long_column and "(" .. table.concat(widths) .. ")" or column_count
end

function Table(source)
  local blocks = pandoc.Blocks({})
  local function append_code(code)
    blocks:insert(pandoc.RawBlock("typst", code))
  end
  -- Calling pandoc's writer for each cell would take most of the conversion's time.
  local function append_rows(rows)
    append_code("(")
    for _, row in ipairs(rows) do
      for _, cell in ipairs(row.cells) do
        append_code("[")
        blocks:extend(cell.contents)
        append_code("],")
      end
    end
    append_code("),")
  end

  local alignments = {}
  for index, column in ipairs(source.colspecs) do
    alignments[index] = column[1] == "AlignRight" and "right," or "left,"
  end
  local caption = #source.caption.long > 0 and format_content(source.caption.long) or "none"
  local body_rows = source.bodies[1] and source.bodies[1].body or {}
  local widths = format_column_widths(body_rows, #alignments)
  append_code("#book-table(" .. caption .. "," .. widths .. ",(" .. table.concat(alignments) .. "),")
  append_rows(source.head.rows)
  append_rows(body_rows)
  append_code(")")
  return blocks
end
