!mod$ v1 sum:929351a1d7ee33de
submodule(m) sub
contains
module subroutine s(a)
real(8)::a(:)
end
module subroutine t(a)
real(8)::a(:)
end
end
