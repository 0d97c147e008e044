export function downloadMenu(
  title: string,
  formats: Record<string, string>,
  download: (format: string) => Promise<unknown>,
): HTMLElement;
