/** Reads a scrape. `value('name', { label: 'x' })` is that series' value, or undefined when there is none. */
export async function scrapeMetrics(url: string) {
  const text = await (await fetch(`${url}/metrics`)).text();
  const value = (name: string, labels: Record<string, string> = {}) => {
    const wanted = Object.entries(labels).map(([label, text]) => `${label}="${text}"`);
    const line = text
      .split('\n')
      .find((line) => line.startsWith(`${name}{`) && wanted.every((label) => line.includes(label)));
    return line === undefined ? undefined : Number(line.split(' ').at(-1));
  };
  return { text, value };
}
