const [LEFT, ROW, UNIT] = [230, 26, 180];

/** A bar for each row of the page's table that has a "Ratio" column. */
export function ratioChart(page: string): string {
  const table = page.split("\n\n").find((block) => /^\|.*\| Ratio \|/.test(block)) ?? "";
  const [heading = [], , ...rows] = table.split("\n").map((row) => row.split("|").map((cell) => cell.trim()));
  const bars = rows.map((row) => ({ work: row[1], ratio: Number(row[heading.indexOf("Ratio")]) }));
  const width = Math.ceil(LEFT + UNIT * Math.max(...bars.map(({ ratio }) => ratio)) + 50);
  const height = ROW * (bars.length + 1) + 10;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${width}" height="${height}" fill="white"/>`,
    `<text x="${LEFT + UNIT}" y="17" text-anchor="middle">Fluent Bit's CPU</text>`,
    `<path d="M${LEFT + UNIT} 22V${height - 4}" stroke="gray" stroke-dasharray="4"/>`,
    ...bars.flatMap(({ work, ratio }, index) => {
      const [y, length] = [ROW * (index + 1) + 4, Math.round(UNIT * ratio)];
      return [
        `<text x="${LEFT - 8}" y="${y + 14}" text-anchor="end">${work}</text>`,
        `<rect x="${LEFT}" y="${y}" width="${length}" height="18" fill="${ratio <= 1 ? "teal" : "chocolate"}"/>`,
        `<text x="${LEFT + length + 6}" y="${y + 14}">${ratio}</text>`,
      ];
    }),
    "</svg>\n",
  ].join("\n");
}
