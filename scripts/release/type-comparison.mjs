// Finds what a released type has lost, by walking it beside today's with the compiler's type checker.
//
// Plain assignability would be too strict: it refuses any class with a private member, and any new kind of event.
// It would also be too lenient, since it lets an optional member vanish.
import ts from 'typescript';

/** Who makes the values of a type. What users make must still be accepted; what they get must still be there. */
export const MADE_BY = { user: 'user', library: 'library', unknown: 'unknown' };

const OPPOSITE = { user: 'library', library: 'user', unknown: 'unknown' };
const HIDDEN = ts.ModifierFlags.Private | ts.ModifierFlags.Protected;

const modifiersOf = (declaration) => (declaration ? ts.getCombinedModifierFlags(declaration) : 0);
const isOptional = (member) => Boolean(member.flags & ts.SymbolFlags.Optional);
const isAbstract = (member) => Boolean(modifiersOf(member.valueDeclaration) & ts.ModifierFlags.Abstract);
const isPublic = (member) => !member.name.startsWith('#') && !(modifiersOf(member.valueDeclaration) & HIDDEN);
const isClass = (type) => Boolean(type.symbol?.flags & ts.SymbolFlags.Class);
const isObject = (type) =>
  Boolean(type.flags & ts.TypeFlags.Object) || (type.isIntersection() && type.types.every(isObject));
const isGeneric = (type) =>
  Boolean(type.flags & ts.TypeFlags.Instantiable) || (type.isIntersection() && type.types.some(isGeneric));
const isReference = (type) => Boolean(type.objectFlags & ts.ObjectFlags.Reference);
const choicesOf = (type) => (type.isUnion() ? type.types : [type]);

export class TypeComparison {
  #program;
  #checker;
  #results = new Map();

  /** `program` holds the declarations of both releases. */
  constructor(program) {
    this.#program = program;
    this.#checker = program.getTypeChecker();
  }

  /** Each loss is `{ path, problem }`, where `path` leads from the type to the place, as in `.execute(options).signal`. */
  losses(released, current, madeBy) {
    if (released === current) return [];

    const key = `${released.id} ${current.id} ${madeBy}`;
    if (!this.#results.has(key)) {
      // A type that refers to itself meets this entry, and is judged by its other members.
      this.#results.set(key, []);
      this.#results.set(key, this.#compare(released, current, madeBy));
    }
    return this.#results.get(key);
  }

  #compare(released, current, madeBy) {
    if (isGeneric(released) || isGeneric(current)) {
      return this.losses(this.#constraintOf(released), this.#constraintOf(current), madeBy);
    }
    if (released.isUnion() || current.isUnion()) return this.#compareUnions(released, current, madeBy);
    if (isReference(released) && released.target === current.target && this.#isForeign(released)) {
      return this.#compareTypeArguments(released, current, madeBy);
    }
    if (isObject(released) && isObject(current)) {
      // Even an instance that a user passes in was made by one of the library's constructors.
      return this.#compareObjects(released, current, isClass(released) ? MADE_BY.library : madeBy);
    }
    return this.#compareByAssignment(released, current, madeBy);
  }

  #compareByAssignment(released, current, madeBy) {
    const [given, expected] = madeBy === MADE_BY.library ? [current, released] : [released, current];
    if (this.#checker.isTypeAssignableTo(given, expected)) return [];
    return [{ path: '', problem: `was ${this.#show(released)}, and is now ${this.#show(current)}` }];
  }

  /** No choice may go. What users get may gain kinds of events and states, but not `undefined` or another primitive. */
  #compareUnions(released, current, madeBy) {
    if (released.flags & (ts.TypeFlags.Unknown | ts.TypeFlags.Any)) {
      return this.#compareByAssignment(released, current, madeBy);
    }
    // `Extract` leaves such a choice beside a class. Users can read nothing through it that the class lacks.
    const isRemnant = (choice) => madeBy === MADE_BY.library && choice.isIntersection() && choice.types.some(isClass);
    const choices = choicesOf(released).filter((choice) => !isRemnant(choice));
    const lost = choices.flatMap((choice) => this.#findChoice(choice, current, madeBy));
    if (madeBy !== MADE_BY.library) return lost;

    const releasedKinds = new Set(choicesOf(released).map((choice) => this.#kindOf(choice)));
    const surprises = choicesOf(current).filter((choice) => !releasedKinds.has(this.#kindOf(choice)));
    return [...lost, ...surprises.map((choice) => ({ path: '', problem: `may now be ${this.#show(choice)}` }))];
  }

  #findChoice(choice, current, madeBy) {
    const candidates = choicesOf(current);
    if (candidates.some((candidate) => this.losses(choice, candidate, madeBy).length === 0)) return [];

    const objects = isObject(choice) ? candidates.filter(isObject) : [];
    const successor = objects.length === 1 ? objects[0] : objects.find((one) => this.#show(one) === this.#show(choice));
    if (successor) return this.losses(choice, successor, madeBy);
    return [{ path: '', problem: `can no longer be ${this.#show(choice)}` }];
  }

  /** For arrays, promises, observables and their like. */
  #compareTypeArguments(released, current, madeBy) {
    const currentArguments = this.#checker.getTypeArguments(current);
    return this.#checker
      .getTypeArguments(released)
      .slice(0, released.target.typeParameters?.length)
      .flatMap((argument, index) => this.losses(argument, currentArguments[index], madeBy));
  }

  #compareObjects(released, current, madeBy) {
    return [
      ...this.#lostMembers(released, current, madeBy),
      ...this.#newDemands(released, current, madeBy),
      ...this.#lostIndexes(released, current, madeBy),
      ...this.#lostSignatures(released.getCallSignatures(), current.getCallSignatures(), madeBy),
      ...this.#lostSignatures(publicConstructors(released), publicConstructors(current), madeBy),
    ];
  }

  #lostMembers(released, current, madeBy) {
    const members = released.getProperties().filter(isPublic);
    return members.flatMap((member) => {
      // A class's instances are judged through its `prototype`, since its constructor may not be public.
      const path = member.name === 'prototype' ? '' : `.${member.name}`;
      const successor = current.getProperties().find(({ name }) => name === member.name);
      if (!successor || !isPublic(successor)) return [{ path, problem: 'is gone' }];
      if (madeBy === MADE_BY.user && isOptional(member) && !isOptional(successor)) {
        return [{ path, problem: 'is now required' }];
      }
      return below(path, this.losses(this.#typeOf(member), this.#typeOf(successor), madeBy));
    });
  }

  /** Members that a user's own object or subclass would now have to supply. */
  #newDemands(released, current, madeBy) {
    const releasedNames = new Set(released.getProperties().map(({ name }) => name));
    return current
      .getProperties()
      .filter((member) => isPublic(member) && !releasedNames.has(member.name))
      .filter((member) => (madeBy === MADE_BY.user ? !isOptional(member) : isAbstract(member)))
      .map(({ name }) => ({ path: `.${name}`, problem: 'is new, and required' }));
  }

  #lostIndexes(released, current, madeBy) {
    const values = released.getStringIndexType();
    if (!values) return [];
    const currentValues = current.getStringIndexType();
    if (!currentValues) return [{ path: '', problem: 'no longer takes any name as a key' }];
    return below('.<name>', this.losses(values, currentValues, madeBy));
  }

  /** Each released overload needs one of today's that serves its callers. */
  #lostSignatures(released, current, madeBy) {
    return released.flatMap((signature) => {
      if (current.length === 0) return [{ path: '', problem: 'can no longer be called' }];
      const outcomes = current.map((successor) => this.#compareSignatures(signature, successor, madeBy));
      return outcomes.sort((one, other) => one.length - other.length)[0];
    });
  }

  #compareSignatures(released, current, madeBy) {
    if (madeBy === MADE_BY.library && current.minArgumentCount > released.minArgumentCount) {
      return [{ path: '()', problem: `now needs ${current.minArgumentCount} arguments` }];
    }
    const parameters = released.parameters.flatMap(({ name }, index) => {
      if (index >= current.parameters.length) return [{ path: `(${name})`, problem: 'is gone' }];
      const types = [released, current].map((signature) => signature.getTypeParameterAtPosition(index));
      return below(`(${name})`, this.losses(...types, OPPOSITE[madeBy]));
    });
    if (!released.declaration || ts.isConstructorDeclaration(released.declaration)) return parameters;

    const returned = released.getReturnType();
    // Nobody can have used a result that was `void`.
    if (madeBy === MADE_BY.library && returned.flags & ts.TypeFlags.Void) return parameters;
    return [...parameters, ...below('()', this.losses(returned, current.getReturnType(), madeBy))];
  }

  #constraintOf(type) {
    const constraint = this.#checker.getBaseConstraintOfType(type) ?? type;
    return isGeneric(constraint) ? this.#checker.getUnknownType() : constraint;
  }

  #kindOf(type) {
    return isObject(type) ? 'object' : this.#show(this.#checker.getBaseTypeOfLiteralType(type));
  }

  /** Declared by TypeScript or by another package. */
  #isForeign(type) {
    const file = type.symbol?.declarations?.[0]?.getSourceFile();
    if (!file) return this.#checker.isTupleType(type);
    return this.#program.isSourceFileDefaultLibrary(file) || this.#program.isSourceFileFromExternalLibrary(file);
  }

  #typeOf(member) {
    return this.#checker.getTypeOfSymbol(member);
  }

  #show(type) {
    return this.#checker.typeToString(type);
  }
}

function publicConstructors(type) {
  return type.getConstructSignatures().filter(({ declaration }) => !(modifiersOf(declaration) & HIDDEN));
}

function below(step, losses) {
  return losses.map(({ path, problem }) => ({ path: step + path, problem }));
}
