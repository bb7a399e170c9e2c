// Usage: node bundle.js FOLDER
import { build } from "esbuild";

await build({
  absWorkingDir: import.meta.dirname,
  nodePaths: [`${import.meta.dirname}/node_modules`], // For the hooks in examples/.
  entryPoints: ["copilotkit.jsx", "assistant-ui.jsx", "index.html"],
  outdir: process.argv[2],
  bundle: true,
  format: "esm",
  splitting: true, // A tab then loads no syntax highlighter or diagram library.
  minify: true,
  jsx: "automatic",
  loader: { ".html": "copy", ".ttf": "empty", ".woff": "empty", ".woff2": "empty" },
  logLevel: "error",
});
