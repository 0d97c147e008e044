type Page<Row> = { rows: Row[]; total: number };
type Range = { offset: number; limit: number };

export function paged<Row>(
  list: HTMLElement,
  firstPage: Page<Row>,
  fetchPage: (range: Range) => Promise<Page<Row>>,
  createItem: (row: Row) => HTMLElement,
): HTMLElement;
export function partFrom(offset: number): Range;
