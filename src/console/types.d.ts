// The names that the scripts' JSDoc uses. scripts/lint-console writes openapi.d.ts from the API's own description, so a
// route or a field that the API does not have is a type error.

import type { components, paths } from './openapi.js';

type Schemas = components['schemas'];

/** Whether a path is one of a route's, where `{name}` in the route stands for any segment. */
type Fits<Path, Route> = Route extends `${infer Segment}/${infer Rest}`
  ? Path extends `${infer Given}/${infer More}`
    ? Fits<Given, Segment> extends true
      ? Fits<More, Rest>
      : false
    : false
  : Path extends `${string}/${string}`
    ? false
    : Route extends `{${string}}` | Path
      ? string extends Path
        ? Route extends `{${string}}`
          ? true
          : false
        : true
      : false;

type Json<Operation> = Operation extends { responses: { 200: { content: { 'application/json': infer Body } } } }
  ? Body
  : never;

declare global {
  /** What the API answers at a path below `/api/v1`. */
  type Answer<Method extends 'get' | 'post', Path extends string> = {
    [Route in keyof paths]: Fits<`/api/v1${Path}`, Route> extends true ? Json<paths[Route][Method]> : never;
  }[keyof paths];
  type Items<Path extends string> = Answer<'get', Path> extends { items: infer List } ? List : never;

  type Alert = Schemas['Alert'];
  type AuditEntry = Schemas['AuditEntry'];
  type BrowsedMessage = Schemas['BrowsedMessage'];
  type BulkChunk = Schemas['BulkChunk'];
  type BulkResult = Schemas['BulkResult'];
  type ClusterNode = Schemas['NodeStatus'];
  type Endpoint = Schemas['EndpointStatus'];
  type ErrorGroup = Schemas['ErrorGroup'];
  type Field = Schemas['Field'];
  type Followers = Schemas['Followers'];
  type HeaderText = Schemas['HeaderText'];
  type PacePoint = Schemas['PacePoint'];
  type ParkedDetail = Schemas['ParkedDetail'];
  type ParkedMessage = Schemas['ParkedMessage'];
  type Partition = Schemas['PartitionStatus'];
  type Preview = Schemas['Preview'];
  type Queue = Schemas['QueueStatus'];
  type Rates = Schemas['QueueRates'];
  type Reconciliation = Schemas['Reconciliation'];
  type Remedy = Schemas['Remedy'];
  type Run = Schemas['RunSummary'];
  type ShadowQueue = Schemas['ShadowQueue'];
  type Source = Schemas['SourceStatus'];
  type SystemInterface = Schemas['InterfaceStatus'];
  type TrackedMessage = Schemas['TrackedMessage'];

  type Maybe<T> = T | null | undefined;
  /** What may go into an element. */
  type Child = Node | string | number | false | null | undefined | Child[];
  type Attributes = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;
  /** The element that a selector such as `a.button` makes. */
  type ElementOf<Selector> = Selector extends `${infer Tag}.${string}`
    ? ElementOf<Tag>
    : Selector extends keyof HTMLElementTagNameMap
      ? HTMLElementTagNameMap[Selector]
      : HTMLElement;
  type Column<Row> = [title: Child, cell: (row: Row) => Child, kind?: string];
  type Choice = [value: string, label?: string];
  type Query = Record<string, Maybe<string | number | boolean>>;
  /** A form's fields by name. */
  type Values = Record<string, string>;
  /** With the HTTP status, if the API refused. */
  type Failure = Error & { status?: number };
  type Bytes = Uint8Array<ArrayBuffer>;
}
