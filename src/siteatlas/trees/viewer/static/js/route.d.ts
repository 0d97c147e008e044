type Changes = Record<string, string | number | null>;

export function route(): Record<string, string>;
export function remember(changes: Changes): void;
export function navigate(changes: Changes): void;
