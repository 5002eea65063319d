const MAX_CARD_SCREEN_WIDTH = 900;

// A table that is too wide gets a smaller font. If that is not enough on a narrow screen, each row
// becomes a card, so that no column is out of sight.
function fitTables() {
  for (const table of document.querySelectorAll("article table")) {
    table.classList.remove("cards", "compact");
    const room = table.parentElement.clientWidth;
    if (!room || table.offsetWidth <= room + 1 || table.tHead?.rows.length !== 1) continue;
    table.classList.add("compact");
    if (table.offsetWidth <= room + 1 || innerWidth > MAX_CARD_SCREEN_WIDTH) continue;
    table.classList.remove("compact");
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
    const cells = [...table.querySelectorAll("tbody :is(th, td)")];
    const long = new Set(cells.filter((cell) => cell.textContent.length > 24).map((cell) => cell.cellIndex));
    for (const cell of cells) {
      cell.dataset.heading = headings[cell.cellIndex];
      cell.classList.toggle("long", long.has(cell.cellIndex));
    }
    table.classList.add("cards");
  }
}

addEventListener("DOMContentLoaded", fitTables);
addEventListener("load", fitTables);
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);

// On a phone, the drawer of contents would stay over the section that was chosen.
addEventListener("click", (event) => event.target.closest("dialog a[href]")?.closest("dialog").close());
