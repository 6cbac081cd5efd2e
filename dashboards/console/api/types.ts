// The API's messages in their JSON form: a uint64 is a string, and a zero value is absent.
// `make generate` and `make lint` write gen/, of which nothing is bundled.
export type { EventFilterJson as EventFilter } from "./gen/glassbox/v1/audit_pb";
export type { LoginJson as Login } from "./gen/glassbox/v1/login_pb";
export type {
  GetActivityResponseJson as Activity,
  GetTimelineResponseJson as Counts,
  HealthCheckJson as HealthCheck,
  OverviewJson as Overview,
  RecordCardJson as Card,
  TallyItemJson as TallyItem,
  TallyJson as Tally,
} from "./gen/glassbox/v1/review_pb";
export type {
  FactJson as Fact,
  ProcessNodeJson as Process,
  RowFilterJson as RowFilter,
  RowJson as Row,
} from "./gen/glassbox/v1/row_pb";
export type { TrustJson as Trust } from "./gen/glassbox/v1/trust_pb";
