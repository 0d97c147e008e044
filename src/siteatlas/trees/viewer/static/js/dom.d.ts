export function h(selector: string, ...attributesAndChildren: unknown[]): HTMLElement;
export function fill(element: HTMLElement, ...children: unknown[]): HTMLElement;
export function icon(name: string): SVGElement;
export function link(url: string, text?: string): HTMLElement;
export function iconButton(name: string, label: string, onclick: () => void): HTMLElement;
export function placeholder(iconName: string, title: string, ...content: (string | HTMLElement)[]): HTMLElement;
export function banner(tone: "plain" | "warn" | "bad", ...content: unknown[]): HTMLElement;
