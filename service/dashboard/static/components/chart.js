// Chart.js, configured with the theme's colours.
import { formatDateTime, formatTime } from "../format.js";
import { createStore, html, useEffect, useRef } from "../ui.js";

const { Chart } = globalThis;
const SECONDS_PER_DAY = 86_400;

export const LEGEND_OPTIONS = {
  position: "top",
  align: "end",
  labels: { usePointStyle: true, boxHeight: 7, boxWidth: 7 },
};

const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const darkModeStore = createStore(darkModeQuery.matches);
darkModeQuery.addEventListener("change", () => darkModeStore.set(darkModeQuery.matches));

/** Returns the six-digit hex value of the CSS variable `--color-{name}`. */
export const getThemeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--color-${name}`).trim();

function applyThemeDefaults() {
  Object.assign(Chart.defaults, {
    color: getThemeColor("text-muted"),
    borderColor: getThemeColor("divider"),
    animation: false,
    maintainAspectRatio: false,
  });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
}

/** Updates datasets in place, so that an open tooltip and a hidden series persist across updates. */
function updateChart(chart, { data, options }) {
  chart.data.labels = data.labels;
  for (const [index, dataset] of data.datasets.entries()) Object.assign(chart.data.datasets[index], dataset);
  chart.options = options;
  chart.update();
}

/** `buildConfig` returns the Chart.js configuration. It is called on each render and colour scheme change. */
export function ChartCanvas({ label, buildConfig, className = "" }) {
  const canvasRef = useRef();
  const chartRef = useRef();
  const isDarkMode = darkModeStore.useValue();

  function destroyChart() {
    chartRef.current?.destroy();
    chartRef.current = null;
  }

  useEffect(() => destroyChart, [isDarkMode]);
  useEffect(() => {
    applyThemeDefaults();
    if (chartRef.current) updateChart(chartRef.current, buildConfig());
    else chartRef.current = new Chart(canvasRef.current, buildConfig());
  });
  return html`<div class="chart ${className}">
    <canvas ref=${canvasRef} role="img" aria-label=${label}></canvas>
  </div>`;
}

/** Returns an axis's options: the theme's, with `overrides` merged in. `formatTick` may be null. */
export const buildAxis = (formatTick, overrides = {}) => ({
  border: { display: false },
  grid: { color: getThemeColor("divider"), tickLength: 0 },
  ...overrides,
  ticks: { maxTicksLimit: 6, padding: 8, ...(formatTick && { callback: formatTick }), ...overrides.ticks },
});

export const buildAxisTitle = (text) => ({ display: true, text });

/** Returns a line chart over `points[].time`. Each series is `{ label, color, getValue(point) }`. */
export function buildTimeSeriesChart(points, series, formatValue, yAxisOverrides = {}) {
  const [min, max] = [points[0].time, points.at(-1).time];
  const formatTimeTick = max - min > SECONDS_PER_DAY ? formatDateTime : formatTime;
  const datasets = series.map(({ label, color, getValue }, index) => ({
    label,
    data: points.map((point) => ({ x: point.time, y: getValue(point) })),
    borderColor: getThemeColor(color),
    backgroundColor: `${getThemeColor(color)}1f`,
    fill: series.length === 1,
    borderWidth: 2,
    borderDash: index ? [5, 4] : [],
    pointRadius: points.length < 3 ? 3 : 0,
    pointStyle: "line",
    cubicInterpolationMode: "monotone",
    clip: 6,
  }));
  const callbacks = {
    title: ([context]) => formatTimeTick(context.parsed.x),
    label: (context) => `${context.dataset.label}: ${formatValue(context.parsed.y)}`,
  };
  const ticks = { count: 3, maxRotation: 0, align: "inner" };
  return {
    type: "line",
    data: { datasets },
    options: {
      interaction: { mode: "index", intersect: false },
      plugins: {
        legend: {
          ...LEGEND_OPTIONS,
          display: series.length > 1,
          labels: { usePointStyle: true, pointStyleWidth: 24 },
        },
        tooltip: { callbacks },
      },
      scales: {
        x: buildAxis(formatTimeTick, { type: "linear", min, max, grid: { display: false }, ticks }),
        y: buildAxis(formatValue, { min: 0, ...yAxisOverrides }),
      },
    },
  };
}

/** Returns a bar chart with one bar for each position band in `labels`. */
export function buildPositionChart(labels, values, formatValue) {
  const dataset = {
    data: values,
    backgroundColor: getThemeColor("accent"),
    borderRadius: 4,
    maxBarThickness: 36,
  };
  const callbacks = { label: (context) => formatValue(context.parsed.y) };
  const ticks = { maxTicksLimit: 14, maxRotation: 0 };
  return {
    type: "bar",
    data: { labels, datasets: [dataset] },
    options: {
      plugins: { legend: { display: false }, tooltip: { callbacks } },
      scales: {
        x: buildAxis(null, { grid: { display: false }, title: buildAxisTitle("Position"), ticks }),
        y: buildAxis(formatValue),
      },
    },
  };
}
