"""Turns a kernel's NVVM IR into object code for the host, in which the machine sees every access to memory."""

import functools
import itertools
import re

import llvmlite.binding as llvm

from opsmith.runtime.compiler.cache import Artifact
from tests.cuda.emulator.machine.state import SHARED_ARRAYS, SHARED_BYTES, address_of

ENTRY, CONSTANTS = "kernel", "constants"
REGISTERS = ("tid.x", "ntid.x", "ctaid.x", "nctaid.x", "laneid", "warpsize")  # in the order of `scheduler.register`
_TYPE = r"<[^>]*>|\{.*?\}|\[.*?\]|\w+"
_POINTER = r"ptr (?:[%@][^,]+|null|\w+[ \w]* \(.*\))"
_LOAD = re.compile(rf"  (\S+) = load (?:volatile )?({_TYPE}), ({_POINTER}), align (\d+)")
_STORE = re.compile(rf"  store (?:volatile )?({_TYPE}) (.+?), ({_POINTER}), align (\d+)")
_ATOMIC = re.compile(rf"(  \S+ = (atomicrmw \w+|cmpxchg)) ({_POINTER}), (({_TYPE}) .*)")
_ACCESS = re.compile(r"  (\S+ = )?(load|store|atomicrmw|cmpxchg|call .*@llvm\.mem)")
_ASSEMBLY = re.compile(r'call (\w+) asm +(?:sideeffect +)?"([\w.]+)[^"]*", "[^"]*"')
_DECLARATIONS = """
@emulator.state = external global i8
declare ptr @emulator.load(ptr, i64, i64)
declare void @emulator.store(ptr, i64, i64)
declare ptr @emulator.atomic(ptr, i64)
declare ptr @emulator.claim(ptr, i64)
declare i32 @emulator.register(i32)
"""


def host():
    """A new target machine, since an engine takes over the one that it is given."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(name, features, opt=1, jit=True)


_compiler = functools.cache(host)


def retarget(lowered):
    """The object code of an `Intermediate`, with the sizes of its shared arrays and the symbols that it needs."""
    context = llvm.create_context()
    flat = _flattened(lowered, context)
    text, shared_sizes = _with_shared_addresses(str(flat), flat)
    text = _with_host_instructions(re.sub(r" addrspace\(\d+\)", "", text).replace("addrspacecast", "bitcast"))
    names = (f"%checked.{number}" for number in itertools.count())
    lines = [_checked(line, names) if _ACCESS.match(line) else line for line in text.splitlines()]
    module = llvm.parse_assembly("\n".join([*lines, _DECLARATIONS, _constant_bounds(flat)]), context)
    module.verify()
    needs = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    return Artifact(_compiler().emit_object(module), {"shared": shared_sizes, "needs": needs})


def _flattened(lowered, context):
    """One function, so that each barrier has a place of its own. No load or store is optimised away."""
    module, *others = (llvm.parse_assembly(_without_target(text), context) for text in lowered.modules)
    for other in others:
        module.link_in(other)
    module.triple, module.data_layout = _compiler().triple, str(_compiler().target_data)
    for function in module.functions:
        if function.name == lowered.name:
            function.name, function.linkage = ENTRY, "external"
        elif not function.is_declaration:
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
        elif function.name.startswith("nvvm."):
            function.add_function_attribute("convergent")
    for variable in module.global_variables:
        variable.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(_compiler(), llvm.create_pipeline_tuning_options()))
    return module


def _without_target(text):
    text = re.sub(r'(?m)^(target |@"llvm\.used"|!nvvm).*', "", text).replace("llvm.nvvm.", "nvvm.")
    return re.sub(r"(?m)^(!\d+ = )!\{ void .*", r"\1!{}", text)  # the annotations that name the kernel


def _is_shared(variable):
    return "addrspace(3)" in str(variable.type)


def _with_shared_addresses(text, module):
    """Each array in shared memory becomes one of the first allocations, and so has its bounds checked."""
    sizes = []
    for variable in filter(_is_shared, module.global_variables):
        name = re.escape(str(variable).partition(" = ")[0])
        text = re.sub(rf"(?m)^{name} = .*", "", text)
        text = re.sub(rf"{name}(?![\w.$])", f"inttoptr (i64 {address_of(len(sizes))} to ptr)", text)
        sizes.append(_compiler().target_data.get_abi_size(variable.global_value_type))
    if len(sizes) > SHARED_ARRAYS or sum(sizes) > SHARED_BYTES:
        raise ValueError(f"a block cannot have shared arrays of {sizes} bytes")
    return text, sizes


def _constant_bounds(module):
    """The start and the end of each of the kernel's constants, and then null."""
    bounds = []
    for variable in itertools.filterfalse(_is_shared, module.global_variables):
        name = str(variable).partition(" = ")[0]
        bounds += [f"ptr {name}", f"ptr getelementptr ({variable.global_value_type}, ptr {name}, i64 1)"]
    return f"@{CONSTANTS} = constant [{len(bounds) + 1} x ptr] [{', '.join([*bounds, 'ptr null'])}]"


def _with_host_instructions(text):
    sites, added = itertools.count(), set()

    def register(match):
        if match[1] in REGISTERS:
            return f"call i32 @emulator.register(i32 {REGISTERS.index(match[1])})"
        return f"add i32 0, {int(match[1].startswith('n'))}"  # a grid has one axis

    def assembly(match):
        added.add(f"declare void @ptx.{match[2]}()")  # a call carries its own type
        return f"call {match[1]} @ptx.{match[2]}"

    def saturating(match):
        return f"call {match[4]} @llvm.fpto{match[1]}i.sat({match[2]} {match[3]})"

    text = re.sub(r"(?m)^declare .*@nvvm\.read\.ptx\.sreg\..*", "", text)
    text = re.sub(r"call i32 @nvvm\.read\.ptx\.sreg\.([\w.]+)\(\)", register, text)
    text = re.sub(r"(call void @nvvm\.barrier0\()", lambda match: f"{match[1]}i64 {next(sites)}", text)
    text = re.sub(r"(call .* @nvvm\.shfl\.sync\.i32\()", lambda match: f"{match[1]}i64 {next(sites)}, ", text)
    text = _ASSEMBLY.sub(assembly, text)
    text = re.sub(r"fpto([su])i (float|double) (\S+) to (i\d+)", saturating, text)  # as PTX's conversions are
    text = re.sub(r"= (fadd|fsub|fmul) ", r"= \1 contract ", text)  # NVVM fuses products into sums
    return "\n".join([text, *sorted(added)])


def _size_of(kind):
    return f"i64 ptrtoint (ptr getelementptr ({kind}, ptr null, i64 1) to i64)"


def _checked(line, names):
    place = next(names)
    if match := _LOAD.match(line):
        result, kind, pointer, alignment = match.groups()
        located = f"{place} = call ptr @emulator.load({pointer}, {_size_of(kind)}, i64 {alignment})"
        return f"  {located}\n  {result} = load {kind}, ptr {place}, align 1"
    if match := _STORE.match(line):
        kind, value, pointer, alignment = match.groups()
        stored = f"call void @emulator.store({pointer}, {_size_of(kind)}, i64 {alignment})"
        return f"  store {kind} {value}, ptr @emulator.state, align 1\n  {stored}"
    if match := _ATOMIC.match(line):
        start, operation, pointer, rest, kind = match.groups()
        check = "claim" if operation == "cmpxchg" else "atomic"
        return f"  {place} = call ptr @emulator.{check}({pointer}, {_size_of(kind)})\n{start} ptr {place}, {rest}"
    raise NotImplementedError(f"the emulator cannot check `{line.strip()}`")
