//go:build !linux

package doctor

func surveyKernel() Machine { return Machine{} }
