// Usage: node bundle.js FOLDER
import { build } from "esbuild";

await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ["page.jsx", "index.html"],
  outdir: process.argv[2],
  bundle: true,
  format: "esm",
  splitting: true, // A tab then loads no syntax highlighter or diagram library.
  minify: true,
  jsx: "automatic",
  loader: { ".html": "copy", ".css": "empty" },
  logLevel: "error",
});
