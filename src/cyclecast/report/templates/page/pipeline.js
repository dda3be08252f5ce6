const STAGES = { ".": ["inputs", "waits for inputs"], "=": ["port", "waits for a port"], e: ["executes", "executes"], "-": ["retiring", "waits to retire"], R: ["retires", "retires"] };

// The pressure on each unit, and the first iterations cycle by cycle.
function drawPipeline({ pressure = [], timeline }) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, index) => element(tag, index > 1 ? "figure" : "", cell)));
  const units = pressure.map(([unit, ports, operations, cycles, part]) => {
    const node = row("td", [unit, ports, operations, cycles, `${Math.round(100 * part)}%`]);
    withBar(node.lastChild, part);
    return node;
  });
  const table = element("table", "pressure", row("th", ["Unit", "Ports", "Operations", "Cycles", "Busy"]), ...units);
  return [table, timeline && drawTimeline(timeline)].filter(Boolean);
}

function drawTimeline({ title, ruler, rows }) {
  const stretch = letters => {
    const [name, meaning] = STAGES[letters[0]] ?? [];
    return hinted(styled(element("i", name), { columns: letters.length }), meaning);
  };
  const line = (classes, number, text, ...cells) =>
    element("div", classes, element("span", "soft", number), hinted(element("span", "", text), text), element("span", "", ...cells));
  const lines = rows.map(([iteration, text, letters], index) => {
    const isFirst = iteration !== rows[index - 1]?.[0];
    return line(isFirst ? "first" : "", isFirst && String(iteration), text, ...letters.match(/(.)\1*/g).map(stretch));
  });
  const key = Object.entries(STAGES).flatMap(([letter, [, meaning]]) => [stretch(letter), ` ${meaning} `]);
  const node = element("div", "timeline", element("strong", "", title), element("p", "soft", ...key), line("soft", "", "", ruler), ...lines);
  return styled(node, { text: `${Math.min(40, largest(rows, ([, text]) => text.length)) + 2}ch` });
}
