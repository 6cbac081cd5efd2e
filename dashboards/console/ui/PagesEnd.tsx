import type { ComponentChildren } from "preact";
import type { Pages } from "../lib/pages";
import { Loading, Problem } from "./States";

/** What follows a paged list: progress, a failure, the way to more, or its children if it is empty. */
export function PagesEnd<T>(props: { pages: Pages<T>; loading: string; children: ComponentChildren }) {
  const { items, error, reload, skipped, loading, more } = props.pages;
  if (error) return <Problem error={error} retry={reload} />;
  if (loading) return <Loading what={props.loading} />;
  if (!more) return items.length ? null : props.children;
  return (
    <>
      {skipped && <Problem error={skipped} />}
      <div class="more">
        {!items.length && <span class="soft">Nothing so far, but there are older sessions.</span>}
        <button type="button" onClick={more}>
          {items.length ? "Show more" : "Keep looking"}
        </button>
      </div>
    </>
  );
}
