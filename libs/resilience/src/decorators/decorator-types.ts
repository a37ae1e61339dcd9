import type { Observable } from 'rxjs';

type Decorates<Result> = <Method extends (...args: never[]) => Result>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Goes on a method that returns a Promise or an Observable. Only as two overloads does it fit `applyDecorators`. */
export type PolicyDecorator = Decorates<PromiseLike<unknown>> & Decorates<PromiseLike<unknown> | Observable<unknown>>;

type OrPlaceholder<T> = T extends number
  ? T | string
  : T extends { ratio?: number } | { max?: number }
    ? Relaxed<T>
    : T;
type Relaxed<T> = { [Key in keyof T]?: OrPlaceholder<T[Key]> };
type NumericKey<T> = {
  [Key in keyof T]-?: number extends T[Key] ? Key : Key extends 'budget' | 'adaptive' ? Key : never;
}[keyof T];

/** A policy's options. Any number or duration may be a `${key:default}` placeholder. */
export type DecoratorOptions<T> = Omit<T, 'clock' | 'onEvent' | NumericKey<T>> &
  Relaxed<Pick<T, NumericKey<T>>> & {
    /** Says that the method returns an Observable, where `import type` or an alias hides that. */
    observable?: boolean;
  };

/** The options of a policy that can hold for each key. */
export type KeyedDecoratorOptions<T> = DecoratorOptions<Omit<T, 'perKey'>> & {
  /** Makes the policy hold for each key by itself. It gets the method's arguments. */
  // oxlint-disable-next-line typescript/no-explicit-any -- a decorator's argument cannot see its method's type
  key?: (...args: any[]) => string | number;
};
