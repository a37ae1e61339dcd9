// What the API answers. The page is checked against these types too.
import type { JobStatus, JobSummary } from '../api/job-scheduler.js';

/** A value as it arrives in JSON. */
export type Json<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

export interface LaneView {
  lane: string;
  counts: Record<JobStatus['state'], number>;
  uncertain: number;
  oldestDueAt: Date | undefined;
  /** An earlier release did not note who, or when. */
  pause: { by?: string; at?: Date } | undefined;
  /** Those that an earlier release's dashboard stored, in words. */
  limits: string[];
  unclaimable: { type: string; count: number }[];
}

export interface Overview {
  service: string;
  lanes: LaneView[];
  abandoned: { queue: string; count: number }[];
}

export interface Choices {
  types: string[];
  lanes: string[];
}

export interface FailureGroups {
  groups: { type: string; error: string; count: number }[];
  /** How many were looked at, if that was not all. */
  sampled: number | undefined;
}

export interface TimelineEntry {
  at: Date;
  text: string;
  detail?: string | undefined;
}

export interface JobView extends JobStatus, JobSummary {
  waitsFor: string | undefined;
  dueAt: Date | undefined;
  stack: string | undefined;
  timeline: TimelineEntry[];
  actions: ('requeue' | 'resolve' | 'cancel' | 'abort' | 'run-now')[];
}

export interface ScheduleView {
  id: string;
  type: string;
  timing: string;
  lastRun: JobView | undefined;
  lastSuccessAt: Date | undefined;
  nextAt: Date;
}

/** Some of the jobs that a bulk action would act on. */
export interface Selection {
  ids: string[];
  /** How many match, but need a person's look. */
  left: number;
  cursor: string | undefined;
}

export interface BulkResult {
  done: number;
  refusals: string[];
}
