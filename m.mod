!mod$ v1 sum:5c41e07b3d0d6eb8
module m
interface
module subroutine s(a)
real(8)::a(:)
end
end interface
interface
module subroutine t(a)
real(8)::a(:)
end
end interface
end
