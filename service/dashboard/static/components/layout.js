// The containers that views are composed of.
import { html } from "../ui.js";

export const PageHeading = ({ title, description, children }) => html`<div class="page-heading">
  <div><h1 dir="auto">${title}</h1>${description && html`<p>${description}</p>`}</div>
  ${children}
</div>`;

/** `title` is the accessible name, and the default `heading`. `aside` is rendered beside the heading. */
export const Card = ({ title, heading = title, description, aside, className = "", children }) => html`
  <section class="card ${className}" aria-label=${title}>
    <header><div><h2>${heading}</h2>${description && html`<p>${description}</p>`}</div>${aside}</header>
    ${children}
  </section>`;

export const StatTile = ({ label, value, note, className = "" }) => html`
  <div class="stat ${className}" role="group" aria-label=${label}>
    <span>${label}</span><strong>${value}</strong><small>${note}</small>
  </div>`;
