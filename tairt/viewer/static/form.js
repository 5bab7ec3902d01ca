// Binds the named fields of the page to the controls of the view. A row is shown if the view has its control.

import { setText } from "./dom.js";

const shownChoices = new WeakMap(); // By <select>.

/** Sets the position of `slider`, and the text of its <output>. */
export function showSliderValue(slider, value) {
  const output = document.querySelector(`output[for="${slider.id}"]`);
  slider.value = value;
  setText(output, value.toFixed(output.dataset.decimals) + output.dataset.suffix);
}

/** Fills `select` from `choices`, which are [value, label] pairs, and selects `value`. */
export function showChoices(select, choices, value) {
  if (shownChoices.get(select) !== choices) {
    shownChoices.set(select, choices);
    select.replaceChildren();
    for (const [choice, label] of choices) select.add(new Option(label, choice));
  }
  if (select.value !== value) select.value = value;
}

/** Returns the value of a control's `fields`, or undefined while it is incomplete. */
function readFields(fields) {
  const [field] = fields;
  switch (field.type) {
    case "checkbox":
      return field.checked;
    case "radio":
      return fields.find((radio) => radio.checked).value;
    case "range":
      return field.valueAsNumber;
    case "number":
      if (!fields.every((input) => input.checkValidity())) return undefined;
      if (fields.every((input) => input.value === "")) return null;
      return fields.some((input) => input.value === "") ? undefined : fields.map((input) => input.valueAsNumber);
    default:
      return field.value;
  }
}

function writeFields(fields, value, choices) {
  const [field] = fields;
  switch (field.type) {
    case "checkbox":
      field.checked = value;
      break;
    case "radio":
      for (const radio of fields) radio.checked = radio.value === value;
      break;
    case "range":
      showSliderValue(field, value);
      break;
    case "number":
      fields.forEach((input, index) => {
        if (!input.dataset.isEdited) input.value = value?.[index] ?? "";
      });
      break;
    default:
      showChoices(field, choices, value);
  }
}

export function initializeForm(store) {
  for (const row of document.querySelectorAll("[data-control]")) {
    const name = row.dataset.control;
    const fields = [...row.querySelectorAll("[name]")];
    row.hidden = true;
    const selectState = (view) => [name in view.values, view.values[name], view.choicesRevision, view.duration];
    store.watchState(selectState, ({ values, choices }) => {
      row.hidden = !(name in values);
      if (!row.hidden && fields.length > 0) writeFields(fields, values[name], choices[name]);
    });
    for (const field of fields) {
      field.addEventListener("input", () => (field.dataset.isEdited = "true"));
      field.addEventListener(field.type === "range" ? "input" : "change", () => {
        const value = readFields(fields);
        if (value === undefined) return;
        for (const input of fields) delete input.dataset.isEdited;
        store.update({ [name]: value });
      });
    }
  }
}
