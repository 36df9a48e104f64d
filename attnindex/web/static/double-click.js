// The second click of a double click must not land on whatever the first one put under the pointer.

let firstClicked;

addEventListener(
  "click",
  (event) => {
    if (event.detail <= 1) firstClicked = event.target;
    else if (event.target !== firstClicked || event.target.closest("a")) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  },
  { capture: true },
);
