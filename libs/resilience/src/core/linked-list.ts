/** A member of at most one {@link LinkedList}. */
export interface Linked<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** First in, first out. Members carry their own links, so leaving from the middle takes constant time. */
export class LinkedList<T extends Linked<T>> {
  first: T | undefined = undefined;
  size = 0;
  private last: T | undefined = undefined;

  push(member: T): void {
    member.previous = this.last;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
    this.size++;
  }

  /** Does nothing for a member that has already left. */
  remove(member: T): void {
    const { previous, next } = member;
    if (previous) previous.next = next;
    else if (this.first === member) this.first = next;
    else return;
    if (next) next.previous = previous;
    else this.last = previous;
    member.previous = member.next = undefined;
    this.size--;
  }

  toArray(): T[] {
    const members: T[] = [];
    for (let member = this.first; member; member = member.next) members.push(member);
    return members;
  }
}
