// Fails when the published types do not compile by themselves, as they must for a user without `skipLibCheck`.
// A declaration that mentions something marked `@internal` is the usual cause.
import ts from 'typescript';
import { entryPoints } from './release/entry-points.mjs';

const options = { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022, strict: true, types: ['node'] };
const program = ts.createProgram(Object.values(entryPoints(process.cwd())), options);
const ours = program.getSourceFiles().filter(({ fileName }) => !fileName.includes('/node_modules/'));
const mistakes = ours.flatMap((file) => program.getSemanticDiagnostics(file));

if (mistakes.length === 0) {
  console.log(`${ours.length} published declaration files compile.`);
} else {
  console.error(ts.formatDiagnostics(mistakes, ts.createCompilerHost(options)));
  process.exitCode = 1;
}
