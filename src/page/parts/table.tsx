import type { ComponentChildren, JSX } from 'preact';
import type { Paged } from '../../web/api.ts';
import { hrefWith } from '../route.ts';

export interface Column<Row> {
  readonly title: string;
  readonly isNumber?: true;
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  readonly columns: readonly Column<Row>[];
  readonly paged: Paged<Row>;
  readonly empty: ComponentChildren;
  /** The parameter of the address that holds its page. */
  readonly pageKey?: string;
  keyOf(row: Row): string;
}

/** At phone width each row becomes a block, whose cells carry their titles. */
export function Table<Row>({ columns, paged, empty, pageKey, keyOf }: Props<Row>): JSX.Element {
  if (paged.rows.length === 0) return <>{empty}</>;
  const classOf = ({ isNumber }: Column<Row>): string | undefined => isNumber && 'number';
  return (
    <>
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column.title} scope="col" class={classOf(column)}>
                  {column.title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {paged.rows.map((row) => (
              <tr key={keyOf(row)}>
                {columns.map((column) => (
                  <td key={column.title} data-title={column.title} class={classOf(column)}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Pager paged={paged} pageKey={pageKey} />
    </>
  );
}

export function Pager({
  paged: { page, has_more },
  pageKey = 'page',
}: {
  paged: Paged<unknown>;
  pageKey?: string;
}): JSX.Element | null {
  if (page === 1 && !has_more) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {page > 1 && <a href={hrefWith({ [pageKey]: page - 1 })}>‹ Previous</a>}
      <span>Page {page}</span>
      {has_more && <a href={hrefWith({ [pageKey]: page + 1 })}>Next ›</a>}
    </nav>
  );
}

/** A row's first cell: what it is called, and a line about it. */
export function Named({ name, href, about }: { name: string; href?: string; about?: string | null }): JSX.Element {
  return (
    <div class="named">
      {href ? <a href={href}>{name}</a> : <b>{name}</b>}
      {about && <small>{about}</small>}
    </div>
  );
}
