export function number(value: number): string;
export function plural(count: number, noun: string): string;
export function percent(share: number): string;
export function capital(text: string): string;
