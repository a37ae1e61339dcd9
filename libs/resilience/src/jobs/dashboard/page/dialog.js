import { messageOf } from './api.js';
import { button, element, find, paragraph, present, row } from './dom.js';

/** Asks before an action, and stays open with the cause if it is refused. */
export class Dialog {
  body = element('div');
  problem = element('p', { className: 'bad', role: 'alert' });
  confirmButton = element('button', { className: 'primary', type: 'button', hidden: true });
  // It has the focus, so a second press of Enter changes nothing.
  closeButton = Object.assign(
    button('Close', () => this.dialog.close()),
    { autofocus: true },
  );

  /** @param {string} title */
  constructor(title) {
    const buttons = row(this.confirmButton, this.closeButton);
    this.dialog = element('dialog', { ariaLabel: title }, element('h2', {}, title), this.body, this.problem, buttons);
    this.dialog.addEventListener('close', () => {
      this.dialog.remove();
      dispatchEvent(new Event('refresh'));
    });
    find('#done').textContent = '';
    document.body.append(this.dialog);
    this.dialog.showModal();
  }

  get isOpen() {
    return this.dialog.open;
  }

  /** @param {import('./dom.js').Child[]} children */
  show(...children) {
    this.body.replaceChildren(...present(children));
  }

  /** @param {string} label @param {() => Promise<string>} act resolves with what to tell, once the store has done it */
  offer(label, act) {
    const onclick = () => this.attempt(async () => this.finish(await act()));
    Object.assign(this.confirmButton, { textContent: label, hidden: false, onclick });
  }

  /** @param {() => Promise<void>} work */
  async attempt(work) {
    this.problem.textContent = '';
    this.confirmButton.disabled = true;
    try {
      await work();
    } catch (error) {
      this.problem.textContent = messageOf(error);
      // It was closed while the request was under way.
      if (!this.isOpen) Object.assign(find('#done'), { className: 'notice bad', textContent: messageOf(error) });
    }
    this.confirmButton.disabled = false;
  }

  /** @param {string} report */
  finish(report) {
    Object.assign(find('#done'), { className: 'notice good', textContent: report });
    this.dialog.close();
  }
}

/**
 * A button that explains its action, and then carries it out.
 * @param {string} label @param {string} explanation @param {() => Promise<string>} act @param {Node} [field]
 */
export function actionButton(label, explanation, act, field) {
  return button(label, () => {
    const dialog = new Dialog(label);
    dialog.show(paragraph(explanation), field);
    dialog.offer('Confirm', act);
  });
}
