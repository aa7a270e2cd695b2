"use strict";
const page = document.querySelector(".loadprof");

async function draw(figure) {
  const style = getComputedStyle(page);
  const colour = (name) => style.getPropertyValue(name).trim();
  const themed = (key, value) => (typeof value === "string" && /^var\(--\w+\)$/.test(value) ? colour(value.slice(4, -1)) : value);
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent, themed);
  const chart = figure.querySelector(".chart");
  const buttons = [...figure.querySelectorAll("button")];
  const rangeOf = (button) => [Number(button.dataset.from), Number(button.dataset.until)];
  if (buttons.length) layout.xaxis.range = rangeOf(buttons[0]);
  for (const button of buttons) button.onclick = () => Plotly.relayout(chart, { "xaxis.range": rangeOf(button) });
  await Plotly.react(
    chart,
    data,
    {
      paper_bgcolor: colour("--paper"),
      plot_bgcolor: colour("--paper"),
      font: { family: style.fontFamily, size: 12, color: colour("--muted") },
      margin: { l: 10, r: 10, t: 10, b: 10 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      // On a touch screen, dragging must scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      ...layout,
    },
    { displayModeBar: false, responsive: true, showTips: false, doubleClick: "autosize" },
  );
}

async function drawAll() {
  for (const figure of document.querySelectorAll("figure")) {
    await new Promise((resolve) => setTimeout(resolve)); // Lets the page paint and scroll between two charts.
    await draw(figure);
  }
  page.classList.add("drawn");
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
