// Lint rules for the player and its unit tests. `npm run check` runs them.
import js from "@eslint/js";
import globals from "globals";

const message = "Draw with h, fill and replace from core/dom.js.";
const DRAWING = ["innerHTML", "outerHTML", "insertAdjacentHTML", "createElement", "replaceChildren", "replaceWith"];

export default [
  js.configs.recommended,
  { files: ["components/player/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/player/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["components/player/**/*.js"],
    ignores: ["components/player/core/dom.js"],
    rules: {
      "no-restricted-properties": ["error", ...DRAWING.map((property) => ({ property, message }))],
      "no-restricted-syntax": [
        "error",
        { selector: "AssignmentExpression[left.property.name=/^(textContent|innerText)$/]", message },
      ],
    },
  },
];
