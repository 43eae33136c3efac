// Checks style sheets' syntax, properties and values against the grammar of CSS.
const fs = require("fs");
const css = require("css-tree");

for (const path of process.argv.slice(2)) {
  const complain = (line, message) => {
    console.error(`${path}:${line}: ${message}`);
    process.exitCode = 1;
  };
  const text = fs.readFileSync(path, "utf8");
  const sheet = css.parse(text, {
    positions: true,
    onParseError: (error) => complain(error.line, error.message),
  });
  css.walk(sheet, ({ type, property, value, loc }) => {
    if (type !== "Declaration" || property.startsWith("--")) return;
    // The grammar knows neither what a variable holds nor min().
    const error = /\b(var|min)\(/.test(css.generate(value))
      ? css.lexer.checkPropertyName(property) : css.lexer.matchProperty(property, value).error;
    if (error) complain(loc.start.line, error.message);
  });
}
