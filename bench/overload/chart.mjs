const COLOURS = {
  none: '#57606a',
  'overload-protection': '#b35806',
  'under-pressure': '#762a83',
  'load-shedding': '#2166ac',
};
const [WIDTH, LEFT, TOP, PANEL_WIDTH, PANEL_HEIGHT, GAP] = [760, 56, 112, 312, 170, 64];
const [MOST_OFFERED, MOST_USEFUL] = [10, 1.1];
const HEADING = 'Useful work against offered load, each as a multiple of capacity';

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;

function legend(contenders) {
  return contenders.flatMap((contender, index) => [
    `<path d="M${LEFT + index * 170} 68h20" stroke="${COLOURS[contender]}" stroke-width="3"/>`,
    text(LEFT + index * 170 + 26, 72, contender),
  ]);
}

function panel(title, points, index) {
  const left = LEFT + (index % 2) * (PANEL_WIDTH + GAP - 8);
  const top = TOP + Math.floor(index / 2) * (PANEL_HEIGHT + GAP);
  const x = (offered) => +(left + (offered / MOST_OFFERED) * PANEL_WIDTH).toFixed(1);
  const y = (useful) => +(top + (1 - useful / MOST_USEFUL) * PANEL_HEIGHT).toFixed(1);

  const lines = groupsOf(points, 'contender').flatMap(([contender, own]) => {
    const sorted = own.toSorted((one, other) => one.offered - other.offered);
    const places = sorted.map(({ offered, useful }) => [x(offered), y(useful)]);
    return [
      `<polyline points="${places.join(' ')}" fill="none" stroke="${COLOURS[contender]}" stroke-width="2"/>`,
      ...places.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3" fill="${COLOURS[contender]}"/>`),
    ];
  });
  return [
    text(left, top - 6, title, 'font-weight="bold" font-size="14" fill="#1f2328"'),
    ...[0, 0.5, 1].flatMap((useful) => [
      `<path d="M${left} ${y(useful)}h${PANEL_WIDTH}" stroke="#d8dee4"/>`,
      text(left - 8, y(useful) + 4, useful, 'text-anchor="end"'),
    ]),
    ...[1, 3, 5, 10].map((offered) => text(x(offered), y(0) + 18, `${offered}×`, 'text-anchor="middle"')),
    ...lines,
  ];
}

function groupsOf(points, key) {
  const names = new Set(points.map((point) => point[key]));
  return [...names].map((name) => [name, points.filter((point) => point[key] === name)]);
}

/** Each point is `{ panel, contender, offered, useful }`. */
export function drawChart(points, subtitle) {
  const panels = groupsOf(points, 'panel');
  const height = TOP + Math.ceil(panels.length / 2) * (PANEL_HEIGHT + GAP) - 28;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img" font-family="sans-serif" font-size="12" fill="#57606a">`,
    `<title>${HEADING}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(LEFT, 28, HEADING, 'font-weight="bold" font-size="16" fill="#1f2328"'),
    text(LEFT, 48, subtitle),
    ...legend(Object.keys(COLOURS).filter((name) => points.some(({ contender }) => contender === name))),
    ...panels.flatMap(([title, own], index) => panel(title, own, index)),
    '</svg>\n',
  ].join('\n');
}
