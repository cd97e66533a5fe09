# Ninf's settings for GNU make. Every makefile that ng_gen writes includes this file.

NG_CPPFLAGS = -I'$(NG_DIR)/include' $(call ng_mpi_flags,$(MPICC),-I%)
# With what GCC 14 and Clang 16 made errors of, and older code is full of.
NG_CFLAGS = -O2 -std=gnu17 -fcommon -Wno-error=implicit-function-declaration \
	-Wno-error=implicit-int -Wno-error=int-conversion -Wno-error=incompatible-pointer-types
NG_CXXFLAGS = -O2
NG_FFLAGS = -O2 $(call ng_mpi_flags,$(MPIFC),-I%)
NG_LIBS = $(NG_CLIENT_LDFLAGS) $(NG_CLIENT_LIBS)

# Ninf-G's names, for makefiles with rules of their own.
NG_INCLUDES = $(NG_CPPFLAGS)
NG_CLIENT_CPPFLAGS = $(NG_CPPFLAGS)
NG_CLIENT_LDFLAGS = -L'$(NG_DIR)/lib'
NG_CLIENT_LIBS = -l:libninf.a -Wl,--gc-sections -lpthread -ldl -lrt -lm
# It asks for the server's main function by name, so that it may also come before the objects.
NG_STUB_LDFLAGS = -Wl,-u,ninf_serve $(NG_LIBS)

MPICC ?= mpicc
MPICXX ?= mpicxx
MPIFC ?= mpif90
NG_BLACS_LIBS ?= -l$(firstword $(foreach name,scalapack-openmpi scalapack-mpich,\
	$(if $(filter /%,$(shell $(CC) -print-file-name=lib$(name).so)),$(name))) scalapack)
ifeq ($(origin FC),default)
FC = gfortran
endif

# Make's implicit rules, with our flags first so that the user's win.
COMPILE.c = $(CC) $(NG_CFLAGS) $(NG_CPPFLAGS) $(CFLAGS) $(CPPFLAGS) $(TARGET_ARCH) -c
COMPILE.cc = $(CXX) $(NG_CXXFLAGS) $(NG_CPPFLAGS) $(CXXFLAGS) $(CPPFLAGS) $(TARGET_ARCH) -c
COMPILE.f = $(FC) $(NG_FFLAGS) $(FFLAGS) $(TARGET_ARCH) -c
COMPILE.F = $(FC) $(NG_FFLAGS) $(FFLAGS) $(CPPFLAGS) $(TARGET_ARCH) -c

%.o: %.f90
	$(COMPILE.f) -o $@ $<
%.o: %.F90
	$(COMPILE.F) -o $@ $<
%.o: %.cxx
	$(COMPILE.cc) -o $@ $<

# For IDL files that name `ng_cc` as their compiler.
export NG_DIR
export PATH := $(PATH):$(NG_DIR)/bin

# The value of the variable $(1) if make's command line sets it, and otherwise $(2).
ng_unless_given = $(if $(filter command,$(origin $(1))),$($(1)),$(2))
# The flags for the compiler $(1).
ng_flags = $(if $(findstring ++,$(1))$(findstring cxx,$(1))$(filter %CC,$(1)),$(NG_CXXFLAGS),$(NG_CFLAGS))

# Those of the files $(1), or of their sources, that end in one of the suffixes $(2).
ng_sources = $(strip $(wildcard $(foreach suffix,$(2),$(filter %.$(suffix),$(1:.o=.$(suffix))))))
# The run-time libraries that the files $(1) need.
ng_runtimes = $(if $(call ng_sources,$(1),f F f90 F90),$(NG_FORTRAN_LIBS)) \
	$(if $(call ng_sources,$(1),cc cpp cxx C),-lstdc++)
NG_FORTRAN_LIBS = $(call ng_mpi_flags,$(MPIFC),-L% -l%) \
	$(if $(findstring GNU Fortran,$(shell $(FC) --version 2>/dev/null)),-lgfortran)
# The flags that match $(2) among those that the MPI compiler $(1) adds.
ng_mpi_flags = $(if $(NG_USES_MPI),$(filter $(2),$(shell $(1) -show 2>/dev/null)))
# The objects among $(1) that make can build again.
ng_rebuildable = $(foreach file,$(filter %.o,$(1)),$(if $(call ng_sources,$(file),c cc cpp cxx C f F f90 F90 s S),$(file)))
# The BLACS, unless the libraries $(1) have them.
ng_blacs = $(if $(findstring blacs,$(1))$(findstring scalapack,$(1)),,$(NG_BLACS_LIBS))
