// The page's copy of the view, which the server owns and every tab shares.

export class ViewStore {
  /** The last "view" message, with the changes that the server has not confirmed applied to its `values`. */
  view = null;
  #connection;
  #listeners = [];
  #sequence = 0;
  #unconfirmedChanges = new Map(); // By name: { sequence, value }.

  constructor(connection) {
    this.#connection = connection;
    connection.addListener("view", (view) => this.#receiveView(view));
    connection.addListener("close", () => this.#unconfirmedChanges.clear());
  }

  /** Whether the server has confirmed every change, so that `view.snippets` is current. */
  get isConfirmed() {
    return this.view?.is_loaded && this.#unconfirmedChanges.size === 0;
  }

  addListener(listener) {
    this.#listeners.push(listener);
  }

  /** Calls `listener` only when the result of `selectState` differs as JSON. A drag then causes little layout. */
  watchState(selectState, listener) {
    let previousKey;
    this.addListener((view) => {
      const key = JSON.stringify(selectState(view));
      if (key !== previousKey) listener(view);
      previousKey = key;
    });
  }

  /** Sends the values of controls by name. null restores a default. */
  update(changes) {
    const sequence = ++this.#sequence;
    if (!this.view || !this.#connection.send({ type: "update", sequence, changes })) return;
    for (const [name, value] of Object.entries(changes)) this.#unconfirmedChanges.set(name, { sequence, value });
    this.#publishView();
  }

  #receiveView(view) {
    // The server omits the choices unless they have changed.
    view.choicesRevision = (this.view?.choicesRevision ?? 0) + (view.choices ? 1 : 0);
    view.choices ??= this.view.choices;
    this.view = view;
    for (const [name, { sequence }] of this.#unconfirmedChanges) {
      if (sequence <= view.sequence) this.#unconfirmedChanges.delete(name);
    }
    this.#publishView();
  }

  #publishView() {
    for (const [name, { value }] of this.#unconfirmedChanges) {
      if (value !== null && name in this.view.values) this.view.values[name] = value;
    }
    for (const listener of this.#listeners) listener(this.view);
  }
}
