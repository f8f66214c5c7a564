export const STYLE: string = `
:root {
  color-scheme: light dark;
  --paper: #fff; --panel: #f4f5f7; --ink: #191d23; --soft: #59626e; --rule: #dde1e6;
  --input: #1b559f; --output: #d9780f; --tool: #6b7280; --cache: #14805e;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --paper: #13161a; --panel: #1d2127; --ink: #e8ebef; --soft: #a0a9b5; --rule: #30363e;
    --input: #4f92e0; --output: #f5ad5f; --tool: #aab1bc; --cache: #4cc59c;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--paper); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
main { max-width: 68rem; margin: auto; padding: 3rem 2rem; }
h1 { margin: 0 0 .75rem; font-size: 1.9rem; letter-spacing: -.02em; }
h2 { margin: 0 0 .5rem; font-size: 1.15rem; break-after: avoid; }
section { margin-top: 3rem; }
p { max-width: 46rem; margin: .5rem 0; color: var(--soft); }
dfn { color: var(--ink); font-style: normal; font-weight: 600; }
small, i { color: var(--soft); font-weight: 400; }
small { font-size: .8rem; }
code { font: .9em ui-monospace, monospace; }
bdi, code { overflow-wrap: anywhere; }
data, time { white-space: nowrap; }
dd { margin: 0; }
dt { color: var(--soft); }

.facts { display: grid; grid-template-columns: 7.5rem minmax(0, 1fr); gap: .1rem 1rem; margin: 0; }
.facts + p { margin-top: 1rem; }
.tiles { display: flex; flex-wrap: wrap; gap: .75rem; margin: 2rem 0 0; }
.tiles div { flex: 1 1 20%; padding: .9rem 1rem; border-radius: .5rem; background: var(--panel); }
.tiles dd { color: var(--soft); font-size: .85rem; }
.tiles dt + dd { color: var(--ink); font-size: 1.6rem; font-weight: 600; line-height: 1.35; letter-spacing: -.02em; }
.tiles small { letter-spacing: 0; }
.notice { max-width: none; margin: 1.25rem 0 0; padding: .6rem 1rem; border: 1px solid var(--output); border-radius: .5rem; color: var(--ink); }

.new_input, #reread { fill: var(--input); }
.reasoning, #other_output { fill: var(--output); }
.saved, #billed_as_input { fill: var(--cache); }
.provider { fill: var(--tool); }
.paper { fill: var(--paper); }
#tool_calls { fill: var(--tool); }
.tool_calls { fill: url(#tool_calls); }
.reread { fill: url(#reread); }
.other_output { fill: url(#other_output); }
.billed_as_input { fill: url(#billed_as_input); }
.patterns { position: absolute; width: 0; height: 0; }
.bar { display: block; width: 100%; height: .9rem; }
.swatch { width: .8rem; height: .8rem; margin-right: .45rem; border-radius: 2px; vertical-align: -.08rem; }
.legend { display: flex; flex-wrap: wrap; gap: .1rem 1.1rem; margin: .5rem 0; padding: 0; color: var(--soft); font-size: .85rem; list-style: none; break-after: avoid; }

.chart { display: grid; grid-template: 16rem / auto minmax(0, 1fr); gap: .6rem; margin: 1.75rem 0 2.5rem; color: var(--soft); font-size: .78rem; break-inside: avoid; }
.chart svg { width: 100%; height: 100%; overflow: visible; }
.chart line { stroke: var(--rule); shape-rendering: crispEdges; }
.chart text { fill: var(--soft); text-anchor: middle; }
.chart .edge { text-anchor: end; }
.chart .mark { fill: var(--ink); font-size: 1rem; }
.ticks { display: flex; flex-direction: column-reverse; justify-content: space-between; line-height: 0; text-align: right; }

table { width: 100%; margin: .5rem 0; border-collapse: collapse; font-size: .9rem; }
caption { padding-top: .4rem; caption-side: bottom; color: var(--soft); font-size: .8rem; text-align: left; }
td small { display: block; line-height: 1; }
tr { border-bottom: 1px solid var(--rule); break-inside: avoid; }
th, td { padding: .45rem 0 .45rem 1rem; font-weight: 400; text-align: right; }
th:first-child { width: 24%; padding-left: 0; text-align: left; }
thead th { color: var(--soft); font-size: .8rem; white-space: nowrap; vertical-align: bottom; }
.plot { width: 26%; }
.plot + td { font-weight: 600; }
#parts th:first-child, #cache th:first-child { width: 31%; }
#parts td[data-label], #cache td[data-label] { width: 14%; }

summary { padding: .4rem 0; cursor: pointer; break-after: avoid; }
.run { border-top: 1px solid var(--rule); }
.run summary { position: relative; padding: .6rem 0 .6rem 1.25rem; list-style: none; break-inside: avoid; }
.run summary::-webkit-details-marker { display: none; }
.run summary::before { content: ""; position: absolute; top: 1.05rem; left: .1rem; width: .4rem; height: .4rem; border: solid var(--soft); border-width: 0 2px 2px 0; rotate: -45deg; }
.run[open] summary::before { rotate: 45deg; }
.run summary > span { display: grid; grid-template-columns: minmax(0, 1fr) 30%; gap: 0 1rem; align-items: center; }
.run strong { font-weight: 600; text-align: right; }
.run .bar { height: .65rem; }
.run table, .run p { width: calc(100% - 1.25rem); margin: 0 0 1rem 1.25rem; }
.run tbody tr:last-child { border: 0; }
.run .plot { width: 18%; }

@media screen and (max-width: 54rem) {
  main { padding: 1.5rem 1rem; }
  .facts { grid-template-columns: 6.75rem minmax(0, 1fr); gap: .1rem .5rem; font-size: .9rem; }
  .tiles { gap: .5rem; }
  .tiles div { flex-basis: 40%; padding: .7rem .75rem; }
  .tiles dt + dd { font-size: 1.2rem; }
  .chart { grid-template-rows: 12rem; }
  .minor { display: none; }
  table, tbody, caption { display: block; }
  td small { display: inline; }
  thead { display: none; }
  tr { display: flex; flex-wrap: wrap; gap: .15rem .65rem; padding: .6rem 0; }
  th, td { padding: 0; }
  tbody th { flex: 1 1 50%; order: -2; }
  .plot + td { order: -1; }
  .plot, .run .plot { width: 100%; }
  #parts td[data-label], #cache td[data-label] { width: auto; }
  .plot + td ~ td { font-size: .75rem; }
  .plot + td ~ td::before { content: attr(data-label) " "; color: var(--soft); }
  .run summary > span { grid-template-columns: minmax(0, 1fr) auto; gap: .15rem 1rem; }
  .run code { font-size: .72rem; }
  .run summary > span > small, .run summary .bar { grid-column: 1 / -1; }
}

@media print {
  @page { margin: 15mm; }
  :root { font-size: 12px; }
  body { font-size: 1rem; }
  main { padding: 0 1px; }
  .tiles div { border: 1px solid var(--rule); }
  #parts, #cache, #source, .run { break-inside: avoid; }
  ::details-content { content-visibility: visible; }
  summary { list-style: none; }
  .run summary::before { display: none; }
}
`;
