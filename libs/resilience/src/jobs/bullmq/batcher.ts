const MOST_CHARACTERS = 2_000_000;

/** Sends together what comes until `gather` resolves. */
export class Batcher<Item, Answer> {
  private open: { items: Item[]; characters: number; answer: Promise<Answer> } | undefined;

  constructor(
    private readonly mostItems: number,
    private readonly gather: () => Promise<void>,
    private readonly send: (items: Item[]) => Promise<Answer>,
  ) {}

  /** Resolves with the answer for the whole batch. */
  add(item: Item, characters: number): Promise<Answer> {
    if (!this.open || this.open.items.length >= this.mostItems || this.open.characters >= MOST_CHARACTERS) {
      const items: Item[] = [];
      this.open = { items, characters: 0, answer: this.sendSoon(items) };
    }
    this.open.items.push(item);
    this.open.characters += characters;
    return this.open.answer;
  }

  private async sendSoon(items: Item[]): Promise<Answer> {
    await this.gather();
    this.open = undefined;
    return this.send(items);
  }
}
