import { defineConfig } from "vite";

// The bundle is committed, so that installing egodata needs no Node.
export default defineConfig({
  build: {
    outDir: "../egodata_assets/web/static",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1000,
    rolldownOptions: { checks: { moduleLevelDirective: false } }, // "use client" is for servers that render
    license: { fileName: "THIRD-PARTY-LICENSES.txt" },
  },
});
