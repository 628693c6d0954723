; The GPU's instructions and libdevice's functions that neither the machine nor the C library has.

declare ptr @emulator.atomic(ptr, i64)
declare i32 @emulator.shuffle(i64, i32, i32, i32)

define {i32, i1} @nvvm.shfl.sync.i32(i64 %site, i32 %lanes, i32 %mode, i32 %value, i32 %lane, i32 %last) {
  %received = call i32 @emulator.shuffle(i64 %site, i32 %mode, i32 %value, i32 %lane)
  %result = insertvalue {i32, i1} {i32 0, i1 true}, i32 %received, 0
  ret {i32, i1} %result
}

define float @ptx.atom.add.f32(ptr %address, float %value) {
  %place = call ptr @emulator.atomic(ptr %address, i64 4)
  %old = atomicrmw fadd ptr %place, float %value monotonic
  ret float %old
}

define double @ptx.atom.add.f64(ptr %address, double %value) {
  %place = call ptr @emulator.atomic(ptr %address, i64 8)
  %old = atomicrmw fadd ptr %place, double %value monotonic
  ret double %old
}

define float @ptx.cvt.f32.f16(i16 %bits) {
  %narrow = bitcast i16 %bits to half
  %wide = fpext half %narrow to float
  ret float %wide
}

define i16 @ptx.cvt.rn.f16.f32(float %wide) {
  %narrow = fptrunc float %wide to half
  %bits = bitcast half %narrow to i16
  ret i16 %bits
}

; Rounding to odd on the way keeps the two roundings from adding up.
define i16 @ptx.cvt.rn.f16.f64(double %wide) {
  %bits = bitcast double %wide to i64
  %dropped = and i64 %bits, u0x1FFFFFFF
  %carried = add i64 %dropped, u0x1FFFFFFF
  %sticky = or i64 %bits, %carried
  %odd = and i64 %sticky, u0xFFFFFFFFE0000000
  %exact = bitcast i64 %odd to double
  %single = fptrunc double %exact to float
  %result = call i16 @ptx.cvt.rn.f16.f32(float %single)
  ret i16 %result
}

define float @__nv_powif(float %base, i32 %exponent) {
  %real = sitofp i32 %exponent to float
  %power = call float @llvm.pow(float %base, float %real)
  ret float %power
}

define double @__nv_powi(double %base, i32 %exponent) {
  %real = sitofp i32 %exponent to double
  %power = call double @llvm.pow(double %base, double %real)
  ret double %power
}
